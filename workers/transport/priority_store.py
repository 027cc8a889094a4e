"""Keeps a table's priorities in Redis, from where a new learner or a checkpoint takes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from replayforge.workers.replay.table import PrioritizedTable
from replayforge.workers.transport.link import Link

_PAGE_ROWS = 4096


class Page(NamedTuple):
    """Names the weights of a run of consecutive ids, as one replica holds them."""

    pool: int
    number: int
    attempt: int
    rank: int

    @classmethod
    def parse(cls, name: str) -> "Page":
        return cls(*map(int, name.split(":")))

    @property
    def name(self) -> str:
        return ":".join(map(str, self))

    @property
    def ids(self) -> np.ndarray:
        return np.arange(self.number * _PAGE_ROWS, (self.number + 1) * _PAGE_ROWS)


def read_pages(link: Link) -> dict[str, bytes]:
    pages: Any = link.client.hgetall(link.keys.priorities)
    return {name.decode(): weights for name, weights in pages.items()}


class PriorityStore:
    def __init__(self, link: Link, table: PrioritizedTable, pool: int = 0) -> None:
        self._link = link
        self._table = table
        self._pool = pool
        self._changed: set[int] = set()
        self._saved_end = 0  # items may have been added from here on

    def update(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        changed = self._table.update(ids, priorities)
        self._changed.update((changed // _PAGE_ROWS).tolist())

    def save(self) -> None:
        store, worker = self._table.store, self._link.worker
        # A window becomes an item some rows after its start, so the page before counts too.
        first_new = max(self._saved_end - _PAGE_ROWS, store.oldest) // _PAGE_ROWS
        if store.end > self._saved_end:
            self._changed.update(range(first_new, store.end // _PAGE_ROWS + 1))
        pages = [Page(self._pool, number, worker.attempt, worker.rank) for number in self._changed]
        weights = (self._table.weights(page.ids).astype("<f4").tobytes() for page in pages)
        key = self._link.keys.priorities
        self._link.write(*(("HSET", key, p.name, x) for p, x in zip(pages, weights, strict=True)))
        self._changed.clear()
        self._saved_end = store.end

    def restore(self, pages: Mapping[str, bytes]) -> None:
        """Later attempts come last, and so win, however the items were shared out before."""
        for page in sorted(map(Page.parse, pages)):
            if page.pool == self._pool:
                self._table.restore(page.ids, np.frombuffer(pages[page.name], "<f4"))

    def trim(self, oldest_id: int) -> None:
        """Frees the pages before `oldest_id`, and those of earlier attempts. Every replica must
        have saved once."""
        link = self._link
        names: Any = link.client.hkeys(link.keys.priorities)
        stale = [
            page.name
            for page in (Page.parse(name.decode()) for name in names)
            if page.pool == self._pool
            and ((page.number + 1) * _PAGE_ROWS <= oldest_id or page.attempt < link.worker.attempt)
        ]
        link.write(*(("HDEL", link.keys.priorities, name) for name in stale))
