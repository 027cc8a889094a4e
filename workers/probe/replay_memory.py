"""Estimates the memory of replay and datasets, from the row schema and a sample of steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy.codec import leaf_arrays
from replayforge.policy.graph import observation_input
from replayforge.workers.envs.checked import TimeStep
from replayforge.workers.offline.datasets import Datasets
from replayforge.workers.probe.network_memory import REDIS_OVERHEAD
from replayforge.workers.replay.chunk import Chunk, allocate, row_schema
from replayforge.workers.replay.limiter import chunk_steps

_INDEX_BYTES_PER_ROW = 25  # in a learner: links to neighbouring rows, and the sum tree
_PRIORITY_BYTES_PER_ROW = 4
_STREAM_BYTES_PER_CHUNK = 100
_ASSUMED_EPISODE_STEPS = 20
_MAX_ROWS_PER_CHUNK = 256  # larger chunks compress no better


class ReplayBytes(NamedTuple):
    redis: int
    learner: int


class StepSample:
    """Compresses the probe's steps into chunks as an actor would, and keeps only their sizes."""

    def __init__(self, spec: ExperimentSpec, environment: EnvironmentSpec) -> None:
        self._environment = environment
        schema = row_schema(environment, 0)
        self._rows = allocate(schema, min(chunk_steps(spec), _MAX_ROWS_PER_CHUNK))
        self._filled = self._row_count = self._step_count = self._compressed_bytes = 0

    @classmethod
    def uncompressed(cls, spec: ExperimentSpec, environment: EnvironmentSpec) -> Self:
        """For steps that cannot be sampled: short episodes, which do not compress."""
        sample = cls(spec, environment)
        sample._step_count, sample._row_count = _ASSUMED_EPISODE_STEPS, _ASSUMED_EPISODE_STEPS + 1
        row_bytes = sum(column[0].nbytes for column in sample._rows.values())
        sample._compressed_bytes = sample._row_count * row_bytes
        return sample

    def add(self, time_step: TimeStep, position: int, action: np.ndarray | int) -> None:
        values = {"position": position, "action": action, "reward": time_step.reward}
        leaves = leaf_arrays(self._environment, time_step.observation)
        values |= {observation_input(i): leaf for i, leaf in enumerate(leaves)}
        values |= {"terminal": time_step.terminated, "last": time_step.ended}
        if time_step.mask is not None:
            values["action_mask"] = time_step.mask
        for name, value in values.items():
            self._rows[name][self._filled] = value
        self._filled += 1
        self._row_count += 1
        self._step_count += position > 0
        if self._filled == len(self._rows["position"]):
            self._compress()

    def estimate(self, spec: ExperimentSpec, datasets: Datasets) -> ReplayBytes:
        self._compress()
        steps = min(spec.replay.capacity, spec.stop.env_steps or spec.replay.capacity)
        if not spec.actors.count:
            steps = 0
        rows = steps * self._row_count / self._step_count
        priorities = _PRIORITY_BYTES_PER_ROW * spec.learner.replicas
        state = 4 * spec.agent.network.core_state_size  # a recurrent state hardly compresses
        if spec.replay.actor_priorities:  # nor do the actor's values
            state += 4 * (1 + len(self._environment.actions.choices))
        redis_row = self._compressed_bytes / self._row_count + priorities + state
        # A learner's ring buffer has an eighth more slots than steps, and a long run uses all.
        slots = max(rows, steps * 9 / 8) if steps == spec.replay.capacity else rows
        slots += sum(x.rows for x in (datasets.offline, datasets.demonstrations) if x)
        row = _INDEX_BYTES_PER_ROW + state + sum(column[0].nbytes for column in self._rows.values())
        return ReplayBytes(
            redis=math.ceil(rows * redis_row * REDIS_OVERHEAD),
            learner=math.ceil(slots * row) + _size(datasets.examples),
        )

    def _compress(self) -> None:
        if self._filled:
            chunk = Chunk({name: column[: self._filled] for name, column in self._rows.items()})
            self._compressed_bytes += len(chunk.encode()) + _STREAM_BYTES_PER_CHUNK
            self._filled = 0


def _size(arrays: Sequence[np.ndarray] | None) -> int:
    return sum(array.nbytes for array in arrays or ())
