"""The order in which queued runs are offered a start: owners take turns."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from replayforge.service.lifecycle.records import Record


class Turns:
    """Next is the owner whose last start is longest ago. A new controller knows of no start."""

    def __init__(self) -> None:
        self._starts = itertools.count(1)
        self._last_start: dict[str, int] = {}

    def order(self, queued: Sequence[Record]) -> Iterator[Record]:
        """`queued` is oldest first. The order follows any `note_start` between two runs."""
        waiting: defaultdict[str, deque[Record]] = defaultdict(deque)
        for record in queued:
            waiting[record.owner].append(record)
        while waiting:
            owner = min(waiting, key=lambda name: self._last_start.get(name, 0))
            yield waiting[owner].popleft()
            if not waiting[owner]:
                del waiting[owner]

    def note_start(self, record: Record) -> None:
        self._last_start[record.owner] = next(self._starts)
