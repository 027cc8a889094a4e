"""The arithmetic of actions, on batches whose arrays are flattened and joined."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from replayforge.api_schema.actions.structure import ActionArray

_BOUND_TOLERANCE = 1e-6  # relative: float32 and float64 round a bound differently


class Elements:
    """`values` are in the environment's units and order. `encoded` has the choices first.

    A whole amount with n values cuts [-1, 1] into n equal bins, and is encoded as its bin's centre.
    """

    def __init__(self, arrays: Sequence[ActionArray]) -> None:
        self.low = np.concatenate([array.low for array in arrays])
        self.high = np.concatenate([array.high for array in arrays])
        options = np.concatenate([array.options for array in arrays]).astype(np.int64)
        self.is_whole = np.repeat([a.is_whole for a in arrays], [a.size for a in arrays])
        self.is_choice = options > 0
        self._is_binned = self.is_whole & ~self.is_choice
        self._has_bins = self._is_binned.any()
        self._shift = np.where(self.is_choice, 0.0, 1.0)
        self._scale = np.where(self.is_choice, 1.0, (self.high - self.low + self._is_binned) / 2)
        self._encoded_order = np.argsort(~self.is_choice, kind="stable")
        self._own_order = np.argsort(self._encoded_order)
        self._is_reordered = (np.diff(self._encoded_order) < 0).any()
        self._choices = options[self.is_choice]
        self.mask_starts = np.cumsum(self._choices) - self._choices

    def values(self, encoded: Any, xp: Any = np) -> Any:
        columns = xp.reshape(xp.asarray(encoded, "float64"), (-1, len(self.low)))
        if self._is_reordered:
            columns = xp.take(columns, self._own_order, axis=1)
        offsets = (columns + self._shift) * self._scale
        if self._has_bins:
            offsets = xp.where(self._is_binned, xp.floor(offsets), offsets)
        return xp.minimum(xp.maximum(offsets + self.low, self.low), self.high)

    def encoded(self, values: np.ndarray) -> np.ndarray:
        offsets = values.clip(self.low, self.high) - self.low + self._is_binned / 2
        # An amount with one possible value is encoded as 0.
        ratios = np.divide(offsets, self._scale, np.ones_like(offsets), where=self._scale > 0)
        return (ratios - self._shift)[:, self._encoded_order]

    def is_outside(self, values: np.ndarray) -> np.ndarray:
        """Whether each value is beyond its bounds by more than a rounding error."""
        tolerance = _BOUND_TOLERANCE * np.maximum(abs(self.low), abs(self.high))
        tolerance[self.is_whole] = 0
        return abs(values - values.clip(self.low, self.high)) > tolerance

    def random_choices(
        self, rng: np.random.Generator, count: int, masks: np.ndarray | None
    ) -> np.ndarray:
        """[count, K]: for each choice, the legal option with the highest random score."""
        choices, starts = self._choices, self.mask_starts
        scores = rng.random((count, choices.sum()), np.float32)
        if masks is not None:
            scores[~masks.reshape(scores.shape)] = -1
        is_best = scores == np.maximum.reduceat(scores, starts, axis=1).repeat(choices, axis=1)
        return np.maximum.reduceat(is_best * np.arange(scores.shape[1]), starts, axis=1) - starts
