"""Tells when a window can be read: all its rows have arrived, and none has been evicted."""

from collections.abc import Callable

import numpy as np

from replayforge.workers.replay.store import RowStore, WindowShape


class CompleteWindows:
    """Tracks the windows that start every `stride` steps. `wants` may pick among their ids."""

    def __init__(
        self,
        store: RowStore,
        shape: WindowShape,
        stride: int,
        wants: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self._store = store
        self._shape = shape
        self._stride = stride
        self._wants = wants
        self._incomplete = np.empty(0, np.int64)

    def after(self, new_rows: np.ndarray) -> np.ndarray:
        """The starts of the windows that `new_rows` complete, in order. Each is returned once."""
        store = self._store
        new = new_rows[store.get("position", new_rows) % self._stride == 0]
        starts = np.concatenate([self._incomplete, new[self._wants(new)] if self._wants else new])
        starts = starts[starts >= store.oldest]
        starts = ends = starts[~store.get("last", starts)]  # an episode's last row starts no step
        for _ in range(self._shape.rows_after):
            ends = store.get("next", ends)
        reach = store.get("position", ends) - store.get("position", starts)
        complete = (reach == self._shape.rows_after) | store.get("last", ends)
        self._incomplete = starts[~complete]
        starts = earlier = starts[complete]
        for _ in range(self._shape.rows_before):
            earlier = store.get("previous", earlier)
            starts, earlier = starts[earlier >= store.oldest], earlier[earlier >= store.oldest]
        return starts
