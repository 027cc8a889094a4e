"""Finds and clips outliers in replay, such as a sensor's glitches, which would ruin statistics.

A row counts once here, whatever its priority, and every bound follows from the rows that the store
holds. So a checkpoint needs no bounds, and a value that keeps coming soon counts as real.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec, ObservationLeaf
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.policy.graph import observation_input
from replayforge.workers.replay.chunk import Columns
from replayforge.workers.replay.store import RowStore

Bound = TypeVar("Bound")

_MAX_GLITCHES = 8  # a magnitude that more rows than this reach is real
_TAIL_SHARE = 0.01  # on each side of a feature
_MARGIN = 2.0  # times the distance between the tails; 11.6 deviations from a Gaussian's mean
# A value is an outlier beyond these multiples of the usual peak. A terminal reward may be larger,
# since it can stand for a whole episode.
_OUTLIER_OBSERVATION = 100.0
_OUTLIER_REWARD, _OUTLIER_TERMINAL_REWARD = 1e3, 1e5
# An outlier reward is clipped to these multiples of the peak, in case it is real.
_CLIPPED_REWARD, _CLIPPED_TERMINAL_REWARD = 10.0, 100.0
_MIN_ROWS, _MAX_ROWS, _MAX_REWARDS = 256, 4096, 2**18  # sampled to estimate a bound
_MAX_NUMBERS = 2**22  # in the observations of those rows
_ESTIMATES_PER_TURNOVER = 16  # 16 to 32 new estimates while the buffer's rows are all replaced


def typical_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `[rows, ...]`, the lowest and the highest typical value of each feature."""
    ordered, rows = np.sort(values, axis=0), len(values)
    short = min(_MAX_GLITCHES, rows // 10)
    long = max(short, math.floor(_TAIL_SHARE * rows))
    usual, sparse = (ordered[[tail, -1 - tail]].astype(np.float64) for tail in (long, short))
    low, high = np.where(usual[0] == usual[1], sparse, usual)  # for a feature that is rarely on
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def usual_peak(values: np.ndarray) -> float:
    """The largest magnitude in `[rows, ...]` without glitches; infinite if too few are nonzero."""
    sizes = np.abs(values).max(axis=tuple(range(1, values.ndim)))
    if np.count_nonzero(sizes) <= _MAX_GLITCHES:
        return math.inf
    return float(np.partition(sizes, -1 - _MAX_GLITCHES)[-1 - _MAX_GLITCHES])


def wild_rewards(rewards: np.ndarray, terminal: np.ndarray, peak: float) -> np.ndarray:
    return np.abs(rewards) > peak * np.where(terminal, _OUTLIER_TERMINAL_REWARD, _OUTLIER_REWARD)


class OutlierFilter:
    """Serves one store. `warn` is called with a message for each batch that `clip` changes."""

    def __init__(
        self,
        store: RowStore,
        spec: ExperimentSpec,
        environment: EnvironmentSpec,
        warn: Callable[[str], None],
    ) -> None:
        self._store, self._warn = store, warn
        vectors = {i: x for i, x in enumerate(environment.observations) if x.kind == "vector"}
        is_normalized = spec.agent.network.normalize_observations  # the normalizer clips by itself
        self._leaves = vectors
        self._ranges = {
            index: self._bound(typical_range, observation_input(index), _rows_for(leaf))
            for index, leaf in vectors.items()
            if is_normalized
        }
        self._peaks = {
            index: self._bound(usual_peak, observation_input(index), _rows_for(leaf))
            for index, leaf in vectors.items()
            if leaf.dtype == "float32" and not is_normalized
        }
        has_rewards = spec.agent.uses_rewards and not spec.agent.reward_clip
        self._reward_peak = (
            self._bound(usual_peak, "reward", _MAX_REWARDS) if has_rewards else lambda: math.inf
        )

    def find(self, windows: Columns, frames: slice) -> dict[int, np.ndarray]:
        """For each normalized leaf, which numbers of those frames lie outside the typical range."""
        found = {}
        for index, bounds in self._ranges.items():
            values, (low, high) = windows[observation_input(index)][:, :, frames], bounds()
            found[index] = (values < low) | (values > high)
        return found

    def clip(self, windows: Columns) -> None:
        """Clips outliers in place. A single one would swamp Adam's moments and the priorities."""
        for index, peak_of in self._peaks.items():
            values, peak = windows[observation_input(index)], peak_of()
            if (largest := _largest(values)) > _OUTLIER_OBSERVATION * peak:
                is_outlier = np.abs(values) > _OUTLIER_OBSERVATION * peak
                values[is_outlier] = peak * np.sign(values[is_outlier])
                self._warn(
                    f"{self._leaves[index].name} reached {largest:.3g}, and is otherwise within "
                    f"{peak:.3g}. Training takes that for a glitch, and clips it."
                )
        rewards, peak = windows["reward"], self._reward_peak()
        if _largest(rewards) > _OUTLIER_REWARD * peak:
            terminal = windows["terminal"]
            if (is_outlier := wild_rewards(rewards, terminal, peak)).any():
                self._warn(
                    f"A reward reached {_largest(rewards[is_outlier]):.3g}, and rewards are "
                    f"otherwise within {peak:.3g}. Training takes that for a glitch, and clips "
                    f"it, until it has come {_MAX_GLITCHES + 1} times. If it is real, set "
                    "agent.reward_clip above it."
                )
                kept = np.where(terminal[is_outlier], _CLIPPED_TERMINAL_REWARD, _CLIPPED_REWARD)
                rewards[is_outlier] = kept * peak * np.sign(rewards[is_outlier])

    def _bound(
        self, measure: Callable[[np.ndarray], Bound], column: str, rows: int
    ) -> Callable[[], Bound]:
        """Returns a function that estimates a bound of the column, anew as the rows change."""

        @lru_cache(maxsize=1)
        def estimate(start: int, stop: int) -> Bound:
            ids = np.arange(start, min(stop, start + rows))
            if stop - start > rows:
                ids = np.unique(np.random.default_rng([start, stop]).integers(start, stop, rows))
            return measure(self._store.get(column, ids))

        return lambda: estimate(*_rounded_span(self._store))


def _rounded_span(store: RowStore) -> tuple[int, int]:
    """The store's live ids, rounded inward so that the span changes only now and then."""
    step = 1 << max(0, ((store.end - store.oldest) // _ESTIMATES_PER_TURNOVER).bit_length() - 1)
    return -(-store.oldest // step) * step, store.end // step * step


def _rows_for(leaf: ObservationLeaf) -> int:
    return min(max(_MAX_NUMBERS // leaf.size, _MIN_ROWS), _MAX_ROWS)


def _largest(values: np.ndarray) -> float:
    return float(max(values.max(), -values.min()))
