"""Follows one kind of object: a listing, then a watch, and a new listing if the watch breaks."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from replayforge.service.backends.kubernetes.cluster import Cluster, ClusterError, Kind, Object

logger = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS = 1.0  # between two listings, or two watch requests
_UNREAD_SECONDS = 60  # a watch that nobody reads for this long is not renewed
_EXPIRED = 410


class Change(NamedTuple):
    item: Object  # if it is gone, its last known state
    is_gone: bool


class Watch:
    """Lists in the caller's thread, so that no listing is older than the caller's own writes.

    Each watch request lasts `seconds`, which bounds how long a dead connection goes unnoticed.
    """

    def __init__(self, cluster: Cluster, kind: Kind, seconds: int, **selectors: str) -> None:
        self._cluster, self._kind, self._seconds = cluster, kind, seconds
        self._selectors = selectors
        self._known: dict[str, Object] = {}  # by uid
        self._stream: _Stream | None = None
        self._list_at = 0.0
        self._logged_status = _EXPIRED

    def changes(self) -> Iterator[Change]:
        """What has changed since the last call. Raises `ClusterError` if a listing fails."""
        if stream := self._stream:
            is_live = stream.is_alive()
            while stream.changes:
                yield self._record(*stream.changes.popleft())
            if is_live:
                stream.read_at = time.monotonic()
                return
            self._stream = None
            if (error := stream.error) and error.status not in (_EXPIRED, self._logged_status):
                self._logged_status = error.status
                logger.warning("The watch on %s broke, so they are listed: %s", self._kind, error)
        if time.monotonic() >= self._list_at:
            yield from self._list()

    def add(self, item: Object) -> None:
        """Takes an object that the caller has created, so that a listing can find it gone."""
        self._record(item, is_gone=False)

    def reset(self) -> None:
        """Makes the next `changes` list."""
        if self._stream:
            self._stream.read_at = -_UNREAD_SECONDS
        self._stream, self._list_at = None, 0.0

    def _list(self) -> Iterator[Change]:
        listing = self._cluster.listing(self._kind, **self._selectors)
        listed = {item["metadata"]["uid"]: item for item in listing["items"]}
        for uid in self._known.keys() - listed.keys():
            yield self._record(self._known[uid], is_gone=True)
        for item in listed.values():
            yield self._record(item, is_gone=False)
        self._list_at = time.monotonic() + _SHORTEST_PAUSE_SECONDS
        self._stream = _Stream(self._events_after, listing["metadata"]["resourceVersion"])
        self._stream.start()

    def _events_after(self, version: str) -> Iterator[Object]:
        return self._cluster.watch(self._kind, version, self._seconds, **self._selectors)

    def _record(self, item: Object, is_gone: bool) -> Change:
        item["metadata"].pop("managedFields", None)  # much of a Pod's size
        if is_gone:
            self._known.pop(item["metadata"]["uid"], None)
        else:
            self._known[item["metadata"]["uid"]] = item
        return Change(item, is_gone)


class _Stream(threading.Thread):
    """Renews a watch from its latest version. It ends at the first error."""

    def __init__(self, events_after: Callable[[str], Iterator[Object]], version: str) -> None:
        super().__init__(daemon=True)
        self._events_after, self._version = events_after, version
        self.changes: deque[Change] = deque()
        self.read_at = time.monotonic()
        self.error: ClusterError | None = None

    def run(self) -> None:
        try:
            while (started := time.monotonic()) < self.read_at + _UNREAD_SECONDS:
                for event in self._events_after(self._version):
                    self._version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self.changes.append(Change(event["object"], event["type"] == "DELETED"))
                time.sleep(max(0.0, started + _SHORTEST_PAUSE_SECONDS - time.monotonic()))
        except ClusterError as error:
            self.error = error
