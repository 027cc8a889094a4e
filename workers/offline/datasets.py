"""Loads the datasets that a spec names, checked against the environment, as replay rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.datasets.stored import StoredDataset
from replayforge.protocol.messages import Noted
from replayforge.workers.offline.rows import RowMaker
from replayforge.workers.replay.chunk import Chunk


class Episodes:
    """Checked once when made. It holds no rows, so that a learner has the only copy in memory."""

    def __init__(self, maker: RowMaker) -> None:
        self._maker = maker
        self.steps = self.rows = 0
        for chunk in self.chunks():
            self.steps += chunk.steps
            self.rows += chunk.rows
        self.warnings = maker.warnings()

    def chunks(self) -> Iterator[Chunk]:
        """Whole episodes, as an actor would have sent them from lane 0."""
        for part in self._maker.parts():
            if part["position"].any():
                yield self._maker.chunk(part)


@dataclass(frozen=True)
class Datasets:
    offline: Episodes | None = None
    demonstrations: Episodes | None = None
    examples: list[np.ndarray] | None = None  # `[E, *leaf.shape]` for each observation leaf
    warnings: Sequence[Noted] = ()


def load_datasets(
    artifacts_url: str, spec: ExperimentSpec, environment: EnvironmentSpec
) -> Datasets:
    """Raises `DatasetMismatch` if one of them does not fit, or its files are damaged."""
    episodes: dict[str, Episodes] = {}
    examples = None
    for field, dataset_id in spec.data.ids().items():
        stored = StoredDataset(artifacts_url, dataset_id)
        maker = RowMaker(field, dataset_id, stored, spec, environment)
        if field == "data.examples":
            parts = map(maker.observations, maker.parts())
            examples = [np.concatenate(leaves) for leaves in zip(*parts, strict=True)]
        else:
            maker.require_steps()
            episodes[field] = Episodes(maker)
    warnings = [warning for source in episodes.values() for warning in source.warnings]
    return Datasets(
        episodes.get("data.offline"), episodes.get("data.demonstrations"), examples, warnings
    )
