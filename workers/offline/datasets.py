"""Loads the datasets that a spec names, checked against the environment, as replay rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.datasets.stored import StoredDataset
from replayforge.protocol.messages import EventReport
from replayforge.workers.offline.held_out import split
from replayforge.workers.offline.rows import RowConverter
from replayforge.workers.replay.chunk import Chunk


class Episodes:
    """A dataset's episodes, checked once and then read on demand, so that memory holds no copy."""

    def __init__(self, converter: RowConverter, held_out_steps: int | None = None) -> None:
        self._converter, self._held_out_steps = converter, held_out_steps
        self.steps = self.rows = 0
        self._longest, self._has_truncations = 0, False
        for chunk in self.chunks():
            self.steps += chunk.steps
            self.rows += chunk.rows
        self.warnings = converter.warnings()

    @property
    def time_limit(self) -> int | None:
        """The longest episode's steps, unless every episode terminates."""
        return self._longest if self._has_truncations else None

    def chunks(self, held_out: bool = False) -> Iterator[Chunk]:
        """Chunks of whole episodes, as an actor would have sent them from its first environment.

        They are those to train on, or else the `held_out` ones.
        """
        if self._held_out_steps:
            return split(self._whole(), self._converter.steps, self._held_out_steps, held_out)
        return iter(()) if held_out else self._whole()

    def _whole(self) -> Iterator[Chunk]:
        for part in self._converter.parts():
            if part["position"].any():
                rows = (chunk := self._converter.chunk(part)).columns
                self._longest = max(self._longest, int(rows["position"].max()))
                self._has_truncations |= bool((rows["last"] & ~rows["terminal"]).any())
                yield chunk


@dataclass(frozen=True)
class Datasets:
    offline: Episodes | None = None
    demonstrations: Episodes | None = None
    examples: list[np.ndarray] | None = None  # `[E, *leaf.shape]` for each observation leaf
    warnings: Sequence[EventReport] = ()


def load_datasets(
    artifacts_url: str, spec: ExperimentSpec, environment: EnvironmentSpec
) -> Datasets:
    """Raises `DatasetMismatch` if a dataset does not fit the environment, or is damaged."""
    episodes: dict[str, Episodes] = {}
    examples = None
    for field, dataset_id in spec.data.ids().items():
        stored = StoredDataset(artifacts_url, dataset_id)
        converter = RowConverter(field, dataset_id, stored, spec, environment)
        if field == "data.examples":
            parts = map(converter.observations, converter.parts())
            examples = [np.concatenate(leaves) for leaves in zip(*parts, strict=True)]
        else:
            converter.require_steps()
            held_out_steps = spec.evaluation.held_out_steps if field == "data.offline" else None
            episodes[field] = Episodes(converter, held_out_steps)
    warnings = [warning for source in episodes.values() for warning in source.warnings]
    return Datasets(
        episodes.get("data.offline"), episodes.get("data.demonstrations"), examples, warnings
    )
