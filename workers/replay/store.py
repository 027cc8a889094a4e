"""The learner's copy of the stream: a ring of rows, linked along their episodes."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.replay.chunk import Chunk, Columns, Schema, allocate

_UNKNOWN = -1  # in `previous`, if that row was trimmed from the stream


@dataclass(frozen=True)
class WindowShape:
    burn_in: int  # steps that only warm up a recurrent state
    length: int  # trained steps
    lookahead: int  # how far past a trained step its target looks
    frame_stack: int

    @classmethod
    def of(cls, spec: ExperimentSpec) -> "WindowShape":
        replay = spec.replay
        return cls(replay.burn_in, replay.sequence_length, spec.agent.n_step, spec.env.frame_stack)

    @property
    def rows(self) -> int:
        return self.burn_in + self.length + self.lookahead

    @property
    def rows_before(self) -> int:
        """Rows that a window needs before its first trained step."""
        return self.burn_in + self.frame_stack - 1

    @property
    def rows_after(self) -> int:
        return self.length + self.lookahead - 1

    @property
    def stride(self) -> int:
        """Steps between the starts of windows, which overlap by half."""
        return -(-self.length // 2)


class RowStore:
    """Row ids only grow. A row at an episode's edge links to itself, so a walk stops there."""

    def __init__(self, schema: Schema, capacity: int, slots: int = 0) -> None:
        self._schema = schema | {"previous": ((), np.int64), "next": ((), np.int64)}
        self._capacity = capacity
        self._chunks: deque[tuple[int, int]] = deque()  # rows and steps of each
        self._open_episodes: dict[int, int] = {}  # lane to its newest row
        self.size = slots or capacity + capacity // 8 + 1  # with room for episodes' first rows
        self._columns = allocate(self._schema, self.size)
        self.oldest = self.end = 0  # the live ids are `range(oldest, end)`
        self.steps = 0

    def get(self, column: str, ids: np.ndarray) -> np.ndarray:
        return self._columns[column].take(ids % self.size, axis=0)

    def make_room(self, steps: int) -> np.ndarray:
        """Evicts whole chunks. Their ids are returned, and stay readable until `append`."""
        oldest = self.oldest
        while self._chunks and self.steps + steps > self._capacity:
            chunk_rows, chunk_steps = self._chunks.popleft()
            self.oldest += chunk_rows
            self.steps -= chunk_steps
        return np.arange(oldest, self.oldest)

    def append(self, first_id: int, chunk: Chunk) -> np.ndarray:
        if not self.end:  # the stream's start may have been trimmed
            self.oldest = self.end = first_id
        assert first_id == self.end, "chunks must arrive without gaps"
        if (needed := self.end + chunk.rows - self.oldest) > self.size:
            self._grow(needed + needed // 4)
        ids = np.arange(first_id, first_id + chunk.rows)
        start = first_id % self.size
        fitting = min(chunk.rows, self.size - start)
        for name, column in (chunk.columns | self._link(ids, chunk.columns)).items():
            self._columns[name][start : start + fitting] = column[:fitting]
            if fitting < len(ids):
                self._columns[name][: len(ids) - fitting] = column[fitting:]
        self._chunks.append((chunk.rows, chunk.steps))
        self.end += chunk.rows
        self.steps += chunk.steps
        return ids

    def truncate_open_episodes(self) -> None:
        for lane in list(self._open_episodes):
            self._close(lane, None)

    def windows(self, starts: np.ndarray, shape: WindowShape) -> Columns:
        """The windows whose first trained steps are `starts`, as `[N, T, ...]` arrays.

        Past an episode's edge a window repeats the edge's row, and `advances` is false.
        Observations have `frame_stack - 1` more rows in front.
        """
        return self.read(self.paths(starts, shape), shape)

    def paths(self, starts: np.ndarray, shape: WindowShape) -> np.ndarray:
        """The ids of each window's rows, with those of the extra frames in front."""
        path = [starts]
        for _ in range(shape.rows_before):
            path.append(self.get("previous", path[-1]))
        path.reverse()
        for _ in range(shape.rows_after):
            path.append(self.get("next", path[-1]))
        return np.stack(path, axis=1)

    def read(self, frame_ids: np.ndarray, shape: WindowShape) -> Columns:
        """The windows along these `paths`."""
        ids = frame_ids[:, shape.frame_stack - 1 :]
        frame_slots = frame_ids % self.size
        slots = frame_slots[:, shape.frame_stack - 1 :]
        window = {
            "id": ids,
            "advances": ids[:, 1:] != ids[:, :-1],
            "first": self._columns["position"].take(slots) == 0,
        }
        for name, column in self._columns.items():
            if name.startswith("observation"):
                window[name] = column.take(frame_slots, axis=0)
            elif name in ("action", "reward", "terminal", "action_mask"):
                window[name] = column.take(slots, axis=0)
            elif name == "state":
                window[name] = column.take(slots[:, 0], axis=0)
        return window

    def _link(self, ids: np.ndarray, columns: Columns) -> Columns:
        """Joins new rows to their lanes' open episodes, and returns their own links."""
        lanes, is_first, is_last = columns["lane"], columns["position"] == 0, columns["last"]
        same_lane = lanes[1:] == lanes[:-1]
        continues = same_lane & ~is_first[1:]
        previous, following = ids.copy(), ids.copy()
        previous[1:] -= continues
        following[:-1] += continues
        first_id, edges = int(ids[0]), [0, *((~same_lane).nonzero()[0] + 1).tolist(), len(ids)]
        for start, stop in pairwise(edges):
            lane = lanes.item(start)
            if is_first[start]:  # if the lane is still open, its actor died and was restarted
                self._close(lane, None)
            else:
                previous[start] = self._close(lane, first_id + start)
            if not is_last[stop - 1]:
                self._open_episodes[lane] = first_id + stop - 1
        # An episode's first row also ends the one before it in its lane.
        is_last = is_last | np.append(same_lane & is_first[1:], False)
        return {"previous": previous, "next": following, "last": is_last}

    def _close(self, lane: int, successor: int | None) -> int:
        """Links the lane's newest row to `successor`, or marks it as truncated. Returns its id."""
        tail = self._open_episodes.pop(lane, _UNKNOWN)
        if tail >= self.oldest:
            if successor is None:
                self._columns["last"][tail % self.size] = True
            else:
                self._columns["next"][tail % self.size] = successor
        return tail

    def _grow(self, size: int) -> None:
        """Short episodes have many first rows, and need more slots for the same steps."""
        live = np.arange(self.oldest, self.end)
        for name, column in allocate(self._schema, size).items():
            column[live % size] = self.get(name, live)
            self._columns[name] = column
        self.size = size
