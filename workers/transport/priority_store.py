"""Keeps a table's priorities in Redis, from where a new learner or a checkpoint takes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from replayforge.workers.replay.table import PrioritizedTable
from replayforge.workers.transport.control_link import ControlLink

_PAGE_ROWS = 4096


class Page(NamedTuple):
    """The key of one block of a replica's priorities, for consecutive row ids."""

    table: int  # 0 for replay, 1 for demonstrations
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


def read_pages(link: ControlLink) -> dict[str, bytes]:
    pages: Any = link.connection.client.hgetall(link.connection.keys.priorities)
    return {name.decode(): weights for name, weights in pages.items()}


class PriorityStore:
    def __init__(self, link: ControlLink, table: PrioritizedTable, table_index: int = 0) -> None:
        self._connection = link.connection
        self._key = link.connection.keys.priorities
        self._table = table
        self._table_index = table_index
        self._changed: set[int] = set()  # page numbers
        self._saved_end = 0  # rows from this id on were added after the last save

    def update(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        changed = self._table.update(ids, priorities)
        self._changed.update((changed // _PAGE_ROWS).tolist())

    def save(self) -> None:
        store, worker = self._table.store, self._connection.worker
        # A window becomes an item some rows after its start, so the page before counts too.
        first_new = max(self._saved_end - _PAGE_ROWS, store.oldest) // _PAGE_ROWS
        if store.end > self._saved_end:
            self._changed.update(range(first_new, store.end // _PAGE_ROWS + 1))
        pages = [
            Page(self._table_index, number, worker.attempt, worker.rank) for number in self._changed
        ]
        weights = (self._table.weights(page.ids).astype("<f4").tobytes() for page in pages)
        self._connection.write(
            *(("HSET", self._key, p.name, x) for p, x in zip(pages, weights, strict=True))
        )
        self._changed.clear()
        self._saved_end = store.end

    def restore(self, pages: Mapping[str, bytes]) -> None:
        """The pages of later attempts win, however many replicas each attempt had."""
        for page in sorted(map(Page.parse, pages)):
            if page.table == self._table_index:
                self._table.restore(page.ids, np.frombuffer(pages[page.name], "<f4"))

    def trim(self, oldest_row: int) -> None:
        """Frees the pages before `oldest_row`, and those of earlier attempts. Every replica must
        have saved once."""
        names: Any = self._connection.client.hkeys(self._key)
        attempt = self._connection.worker.attempt
        stale = [
            page.name
            for page in (Page.parse(name.decode()) for name in names)
            if page.table == self._table_index
            and ((page.number + 1) * _PAGE_ROWS <= oldest_row or page.attempt < attempt)
        ]
        self._connection.write(*(("HDEL", self._key, name) for name in stale))
