"""Sampling in proportion to weights that keep changing."""

import numpy as np

_FAN_OUT = 16  # wide and shallow: each level costs a handful of NumPy calls


class SumTree:
    """Parents are recomputed from their children in float64, so sums cannot drift."""

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # leaves first; each [parents, _FAN_OUT]
        while True:
            size = -(-size // _FAN_OUT)
            self._levels.append(np.zeros((size, _FAN_OUT)))
            if size == 1:
                break
        self.leaves = self._levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def set(self, slots: np.ndarray, weights: np.ndarray | float) -> None:
        self.leaves[slots] = weights
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            slots = slots // _FAN_OUT if len(slots) < len(children) else np.arange(len(children))
            parents.reshape(-1)[slots] = np.einsum("ij->i", children.take(slots, axis=0))

    def find(self, fractions: np.ndarray) -> np.ndarray:
        """The slot at each fraction of the total weight, never one of weight 0."""
        remaining = fractions * self.total
        rows = np.arange(len(fractions))
        nodes = np.zeros(len(fractions), np.int64)
        bounds = np.zeros((len(fractions), _FAN_OUT + 1))
        for level in reversed(self._levels):
            np.cumsum(level.take(nodes, axis=0), axis=1, out=bounds[:, 1:])
            # Rounding could carry a draw past the last child that has weight.
            remaining = np.minimum(remaining, np.nextafter(bounds[:, -1], 0))
            child = (bounds[:, 1:] > remaining[:, None]).argmax(axis=1)
            remaining -= bounds[rows, child]
            nodes = nodes * _FAN_OUT + child
        return nodes
