"""A sum tree, for sampling in proportion to weights that keep changing."""

import numpy as np

_FAN_OUT = 16  # wide and shallow: each level costs a handful of NumPy calls
_MAX_TOP_SIZE = 8192  # a running sum of this many costs less than one more level


class SumTree:
    """Parents are recomputed from their children in float64, so sums cannot drift. The top level
    has no parents, and is searched by its running sum."""

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # leaves first; each [parents, _FAN_OUT]
        while size > _MAX_TOP_SIZE or not self._levels:
            size = -(-size // _FAN_OUT)
            self._levels.append(np.zeros((size, _FAN_OUT)))
        self._top = np.zeros(size)
        self._parents = [*(level.reshape(-1) for level in self._levels[1:]), self._top]
        self._bounds = np.zeros(size + 1)
        self._are_bounds_stale = False
        self.leaves = self._levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self._top_bounds()[-1])

    def set(self, slots: np.ndarray, weights: np.ndarray | float) -> None:
        self.leaves[slots] = weights
        for children, parents in zip(self._levels, self._parents, strict=True):
            slots = slots // _FAN_OUT if len(slots) < len(children) else np.arange(len(children))
            parents[slots] = np.einsum("ij->i", children.take(slots, axis=0))
        self._are_bounds_stale = True

    def find(self, fractions: np.ndarray) -> np.ndarray:
        """The slot at each fraction of the total weight, never one of weight 0."""
        top = self._top_bounds()
        # Here and below, rounding could carry a draw past the last child that has weight.
        remaining = np.minimum(fractions * top[-1], np.nextafter(top[-1], 0))
        nodes = top[1:].searchsorted(remaining, side="right")
        remaining -= top.take(nodes)
        bounds = np.zeros((len(fractions), _FAN_OUT + 1))
        row_starts = np.arange(0, bounds.size, _FAN_OUT + 1)
        for level in reversed(self._levels):
            level.take(nodes, axis=0).cumsum(axis=1, out=bounds[:, 1:])
            remaining = np.minimum(remaining, np.nextafter(bounds[:, -1], 0))
            child = (bounds[:, 1:] > remaining[:, None]).argmax(axis=1)
            remaining -= bounds.take(row_starts + child)
            nodes = nodes * _FAN_OUT + child
        return nodes

    def _top_bounds(self) -> np.ndarray:
        if self._are_bounds_stale:
            self._top.cumsum(out=self._bounds[1:])
            self._are_bounds_stale = False
        return self._bounds
