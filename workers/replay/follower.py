"""A learner's end of the stream. Redis is the truth: a new learner rebuilds everything from it."""

from typing import Any

import numpy as np

from replayforge._workers.link import Command, Link
from replayforge._workers.replay.chunk import Chunk
from replayforge._workers.replay.queue import WindowQueue
from replayforge._workers.replay.table import PrioritizedTable

_ENTRIES_PER_READ = 64
_PAGE_ROWS = 4096  # weights travel in pages of consecutive ids, named page:attempt:rank


class Follower:
    def __init__(
        self,
        link: Link,
        table: PrioritizedTable,
        origin_env_steps: int,
        queue: WindowQueue | None = None,
    ) -> None:
        self._link = link
        self._table = table
        self._queue = queue
        self._changed_pages: set[int] = set()
        self.env_steps = origin_env_steps  # the run's count at the newest chunk read
        self.follow(0.0)
        self._restore_priorities()

    def follow(self, wait_seconds: float) -> None:
        """Reads to the stream's end, after waiting that long at most for its next chunk."""
        block = round(wait_seconds * 1000) or None
        while True:
            reply: Any = self._link.client.xread(
                {self._link.keys.chunks: f"{self._table.store.end}-0"}, _ENTRIES_PER_READ, block
            )
            entries = reply[0][1] if reply else []
            for entry_id, fields in entries:
                chunk = Chunk.decode(fields[b"chunk"])
                self._table.insert(int(entry_id.partition(b"-")[0]) - chunk.rows, chunk)
                self.env_steps = int(fields[b"env_steps"])
                if self._queue:
                    self._queue.extend(self.env_steps, chunk.rows)
            if len(entries) < _ENTRIES_PER_READ:
                return
            block = None

    def truncate_open_episodes(self) -> None:
        """For when no actor is left to go on with them."""
        self._table.truncate_open_episodes()
        if self._queue:
            self._queue.extend(self.env_steps, new_rows=0)

    def update_priorities(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        changed = self._table.update(ids, priorities)
        self._changed_pages.update(np.unique(changed // _PAGE_ROWS).tolist())

    def save_priorities(self) -> None:
        worker = self._link.worker
        commands: list[Command] = []
        for page in self._changed_pages:
            weights = self._table.weights(_page_ids(page)).astype("<f4").tobytes()
            name = f"{page}:{worker.attempt}:{worker.rank}"
            commands.append(("HSET", self._link.keys.priorities, name, weights))
        self._link.write(*commands)
        self._changed_pages.clear()

    def trim(self, oldest_id: int) -> None:
        """Frees all before `oldest_id`, which must be the oldest that any replica holds."""
        keys = self._link.keys
        pages = self._link.client.hkeys(keys.priorities)
        stale = [name for name in pages if (_page_order(name)[0] + 1) * _PAGE_ROWS <= oldest_id]
        self._link.write(
            ("XTRIM", keys.chunks, "MINID", f"{oldest_id + 1}-0"),
            *(("HDEL", keys.priorities, name) for name in stale),
        )

    def _restore_priorities(self) -> None:
        """Later attempts come last, and so win, however the items were shared out before."""
        pages = self._link.client.hgetall(self._link.keys.priorities)
        for name in sorted(pages, key=_page_order):
            weights = np.frombuffer(pages[name], "<f4")  # type: ignore[arg-type]
            self._table.restore(_page_ids(_page_order(name)[0]), weights)


def _page_ids(page: int) -> np.ndarray:
    return np.arange(page * _PAGE_ROWS, (page + 1) * _PAGE_ROWS)


def _page_order(name: bytes | str) -> list[int]:
    assert isinstance(name, bytes)
    return [int(part) for part in name.split(b":")]
