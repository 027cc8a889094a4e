"""A queue that yields every step exactly once, over all replicas and across restarts."""

from collections import deque

import numpy as np

from replayforge.workers.replay.chunk import Columns
from replayforge.workers.replay.complete_windows import CompleteWindows
from replayforge.workers.replay.store import RowStore, WindowShape
from replayforge.workers.replay.table import ReplicaShard

# A window's place in the queue: the run's steps and the stream's end when it became complete, and
# its own id. Every learner computes the same places, and they only grow, even if replay is lost.
Place = tuple[int, int, int]
BEFORE_ALL: Place = (-1, -1, -1)


class WindowQueue:
    """Every replica holds the same queue of windows that do not overlap, and takes its part."""

    def __init__(
        self, store: RowStore, shape: WindowShape, share: ReplicaShard, cursor: Place
    ) -> None:
        self._store = store
        self._shape = shape
        self._share = share
        self._windows = CompleteWindows(store, shape, stride=shape.length)
        self._places: deque[Place] = deque()
        self.cursor = cursor  # the last place taken

    @property
    def waiting(self) -> int:
        return len(self._places)

    def extend(self, env_steps: int, new_rows: int) -> None:
        """Call it after each chunk, and with no rows after open episodes were truncated."""
        end = self._store.end
        starts = self._windows.after(np.arange(end - new_rows, end)).tolist()
        places = ((env_steps, end + (not new_rows), start) for start in starts)
        self._places.extend(place for place in places if place > self.cursor)

    def take(self, count: int, updates: int, shape: tuple[int, int]) -> Columns:
        """Spreads `count` windows at most over the first `updates` of `shape[0]` batches, each
        of `shape[1]` windows for this replica. The rest is padding in which no action is taken."""
        processes = self._share.processes
        places = [self._places.popleft() for _ in range(min(count, updates * shape[1] * processes))]
        self.cursor = places[-1] if places else self.cursor
        layout = np.full((shape[0], shape[1] * processes), -1)
        for update, part in enumerate(np.array_split([place[2] for place in places], updates)):
            layout[update, : len(part)] = part
        starts = layout[:, self._share.rank :: processes].ravel()
        is_real = starts >= self._store.oldest
        windows = self._store.windows(np.where(is_real, starts, self._store.end - 1), self._shape)
        windows["advances"] &= is_real[:, None]
        return {name: x.reshape(*shape, *x.shape[1:]) for name, x in windows.items()}
