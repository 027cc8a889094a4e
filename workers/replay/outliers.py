"""Finds the outliers in replay, such as a sensor's glitches, before they poison a statistic.

A row counts once here, whatever its priority, and every bound follows from the rows that the store
holds. So a checkpoint needs none, and a value that keeps coming is soon believed.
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

_MOST_GLITCHES = 8  # a size that more rows reach is real
_TAIL_SHARE = 0.01  # on each side of a feature
_MARGIN = 2.0  # times the distance between the tails; 11.6 deviations from a Gaussian's mean
_WILD_OBSERVATION = 100.0  # times the usual peak
_WILD_REWARD, _WILD_TERMINAL_REWARD = 1e3, 1e5  # a prize at the end stands for a whole episode
_KEPT_OF_REWARD, _KEPT_OF_TERMINAL_REWARD = 10.0, 100.0  # times the peak, in case it is a prize
_FEWEST_ROWS, _MOST_ROWS, _MOST_REWARDS = 256, 4096, 2**18  # that a bound is drawn from
_MOST_NUMBERS = 2**22  # in the observations of those rows
_REDRAWS_PER_TURNOVER = 16  # to twice as many


def fence_of(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `[rows, ...]` to the least and the most that each feature may be, and be typical."""
    ordered, rows = np.sort(values, axis=0), len(values)
    short = min(_MOST_GLITCHES, rows // 10)
    long = max(short, math.floor(_TAIL_SHARE * rows))
    usual, sparse = (ordered[[tail, -1 - tail]].astype(np.float64) for tail in (long, short))
    low, high = np.where(usual[0] == usual[1], sparse, usual)  # for a feature that is rarely on
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def usual_peak(values: np.ndarray) -> float:
    """The largest size that is no glitch in `[rows, ...]`; infinite if too few rows are not 0."""
    sizes = np.abs(values).max(axis=tuple(range(1, values.ndim)))
    if np.count_nonzero(sizes) <= _MOST_GLITCHES:
        return math.inf
    return float(np.partition(sizes, -1 - _MOST_GLITCHES)[-1 - _MOST_GLITCHES])


def wild_rewards(rewards: np.ndarray, terminal: np.ndarray, peak: float) -> np.ndarray:
    return np.abs(rewards) > peak * np.where(terminal, _WILD_TERMINAL_REWARD, _WILD_REWARD)


class Outliers:
    """Of one store. `note` takes a message about each batch that `clip` changes."""

    def __init__(
        self,
        store: RowStore,
        spec: ExperimentSpec,
        environment: EnvironmentSpec,
        note: Callable[[str], None],
    ) -> None:
        self._store, self._note = store, note
        vectors = {i: x for i, x in enumerate(environment.observations) if x.kind == "vector"}
        is_normalized = spec.agent.network.normalize_observations  # which clips by itself
        self._leaves = vectors
        self._fences = {
            index: self._bound(fence_of, observation_input(index), _rows_for(leaf))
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
            self._bound(usual_peak, "reward", _MOST_REWARDS) if has_rewards else lambda: math.inf
        )

    def find(self, windows: Columns, frames: slice) -> dict[int, np.ndarray]:
        """For each normalized leaf, which numbers of those frames lie outside its fence."""
        found = {}
        for index, fence in self._fences.items():
            values, (low, high) = windows[observation_input(index)][:, :, frames], fence()
            found[index] = (values < low) | (values > high)
        return found

    def clip(self, windows: Columns) -> None:
        """Cuts wild numbers down in place. One would swamp Adam's moments and the priorities."""
        for index, peak_of in self._peaks.items():
            values, peak = windows[observation_input(index)], peak_of()
            if (largest := _largest(values)) > _WILD_OBSERVATION * peak:
                wild = np.abs(values) > _WILD_OBSERVATION * peak
                values[wild] = peak * np.sign(values[wild])
                self._note(
                    f"{self._leaves[index].name} reached {largest:.3g}, and is otherwise within "
                    f"{peak:.3g}. Training takes that for a glitch, and clips it."
                )
        rewards, peak = windows["reward"], self._reward_peak()
        if _largest(rewards) > _WILD_REWARD * peak:
            terminal = windows["terminal"]
            if (wild := wild_rewards(rewards, terminal, peak)).any():
                self._note(
                    f"A reward reached {_largest(rewards[wild]):.3g}, and they are otherwise "
                    f"within {peak:.3g}. Training takes that for a glitch, and clips it, until it "
                    f"has come {_MOST_GLITCHES + 1} times. If it is real, set agent.reward_clip "
                    "above it."
                )
                kept = np.where(terminal[wild], _KEPT_OF_TERMINAL_REWARD, _KEPT_OF_REWARD)
                rewards[wild] = kept * peak * np.sign(rewards[wild])

    def _bound(
        self, measure: Callable[[np.ndarray], Bound], column: str, rows: int
    ) -> Callable[[], Bound]:
        """What `measure` makes of the column. It is drawn anew as the store's rows change."""

        @lru_cache(maxsize=1)
        def draw(start: int, stop: int) -> Bound:
            ids = np.arange(start, min(stop, start + rows))
            if stop - start > rows:
                ids = np.unique(np.random.default_rng([start, stop]).integers(start, stop, rows))
            return measure(self._store.get(column, ids))

        return lambda: draw(*_rounded_span(self._store))


def _rounded_span(store: RowStore) -> tuple[int, int]:
    """Nearly all of its live ids."""
    step = 1 << max(0, ((store.end - store.oldest) // _REDRAWS_PER_TURNOVER).bit_length() - 1)
    return -(-store.oldest // step) * step, store.end // step * step


def _rows_for(leaf: ObservationLeaf) -> int:
    return min(max(_MOST_NUMBERS // leaf.size, _FEWEST_ROWS), _MOST_ROWS)


def _largest(values: np.ndarray) -> float:
    return float(max(values.max(), -values.min()))
