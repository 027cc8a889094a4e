"""Samples batches of windows from replay or a dataset, with demonstrations, examples and goals."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from replayforge.api_schema.environment import ACHIEVED_GOAL, EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy.graph import observation_input
from replayforge.workers.replay.chunk import (
    DEMONSTRATION,
    GOAL_KIND,
    Columns,
    Schema,
    example_column,
    goal_column,
    outlier_column,
)
from replayforge.workers.replay.goals import pick_goals
from replayforge.workers.replay.outliers import OutlierFilter
from replayforge.workers.replay.store import WindowShape
from replayforge.workers.replay.table import PrioritizedTable, Sample, importance_weights


def added_columns(spec: ExperimentSpec, environment: EnvironmentSpec) -> Schema:
    """What a sampled window has beside its rows."""
    leaves, length = environment.observations, spec.replay.sequence_length
    schema: Schema = {}
    if spec.data.demonstrations:
        schema[DEMONSTRATION] = ((), np.bool_)
    if spec.data.examples:
        schema |= {example_column(i): (tuple(x.shape), x.dtype) for i, x in enumerate(leaves)}
    if spec.agent.relabelling:
        schema[GOAL_KIND] = ((length,), np.int32)
        for index in environment.leaves_in(ACHIEVED_GOAL):
            schema[goal_column(index)] = ((length, *leaves[index].shape), leaves[index].dtype)
    for index, leaf in enumerate(leaves):
        if spec.agent.network.normalize_observations and leaf.kind == "vector":
            schema[outlier_column(index)] = ((length, *leaf.shape), np.bool_)
    return schema


class Sampler:
    """Each table fills a fixed part of a batch, so priorities cannot upset the shares."""

    def __init__(
        self,
        spec: ExperimentSpec,
        environment: EnvironmentSpec,
        tables: Sequence[PrioritizedTable],  # the agent's own steps, then any demonstrations
        outliers: Sequence[OutlierFilter],  # of each table
        examples: list[np.ndarray] | None,
        shape: tuple[int, int],  # updates per call, and this process's batch size
    ) -> None:
        self._spec = spec
        self._tables = tables
        self._examples = examples
        self._goal_leaves = environment.leaves_in(ACHIEVED_GOAL)
        self._outliers = outliers
        window = WindowShape.of(spec)
        self._trained_frames = slice(window.rows_before, window.rows_before + window.length)
        self._updates, size = shape
        self._sizes = [size]
        if share := spec.data.demonstration_share:
            demonstrations = min(max(1, round(share * size)), size - 1)
            self._sizes = [size - demonstrations, demonstrations]
        self._columns = [slice(*edges) for edges in pairwise([0, *self._sizes[:-1], None])]

    def sample(self, rng: np.random.Generator) -> Sample:
        parts = [self._sample_table(index, rng) for index in range(len(self._tables))]
        sample = parts[0]
        if len(parts) > 1:
            sample = Sample(
                np.hstack([part.ids for part in parts]),
                np.hstack([part.probabilities for part in parts]),
                {
                    name: np.hstack([part.windows[name] for part in parts])
                    for name in sample.windows
                },
            )
        if self._examples:
            picked = rng.integers(len(self._examples[0]), size=sample.ids.shape)
            for index, leaf in enumerate(self._examples):
                sample.windows[example_column(index)] = leaf[picked]
        return sample

    def by_table(self, values: np.ndarray) -> list[np.ndarray]:
        """Splits `[updates, B]` into each table's part. Slices cost far less than `np.hsplit`."""
        return [values[:, columns] for columns in self._columns]

    def min_probabilities(self, sample: Sample | None) -> np.ndarray:
        """The least probability for each table and update, flat. Replicas take the least of all."""
        if sample is None:
            return np.ones(len(self._tables) * self._updates)
        return np.concatenate([part.min(axis=1) for part in self.by_table(sample.probabilities)])

    def weights(self, sample: Sample, least: np.ndarray, exponent: float) -> np.ndarray:
        """Importance weights. `least` is `min_probabilities`, over all replicas."""
        by_table = least.reshape(len(self._tables), -1)
        pairs = zip(self.by_table(sample.probabilities), by_table, strict=True)
        return np.concatenate([importance_weights(x, low, exponent) for x, low in pairs], axis=1)

    def _sample_table(self, index: int, rng: np.random.Generator) -> Sample:
        table = self._tables[index]
        sample = table.sample(rng, self._updates, self._sizes[index])
        added: Columns = {}
        if len(self._tables) > 1:
            added[DEMONSTRATION] = np.full(sample.ids.shape, index > 0)
        if plan := self._spec.agent.relabelling:
            replay = self._spec.replay
            steps = sample.windows["id"][..., replay.burn_in :][..., : replay.sequence_length]
            goals, added[GOAL_KIND] = pick_goals(table.store, steps, plan, rng)
            for leaf in self._goal_leaves:
                added[goal_column(leaf)] = table.store.get(observation_input(leaf), goals)
        outliers = self._outliers[index]
        outliers.clip(sample.windows)
        for leaf, found in outliers.find(sample.windows, self._trained_frames).items():
            added[outlier_column(leaf)] = found
        sample.windows.update(added)
        return sample
