"""Copies a Pod's output to the controller's disk as it comes, since a deleted Pod has no log."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes.cluster import Cluster, ClusterError
from replayforge.service.backends.kubernetes.manifests import CONTAINER
from replayforge.service.backends.worker_files import WorkerFiles

Stamp = tuple[datetime, str]  # the text adds the nanoseconds that a datetime lacks
_RETRY_SECONDS = 2.0
_LOG_FLUSH_SECONDS = 3.0


class PodLog(threading.Thread):
    def __init__(
        self, cluster: Cluster, pod: str, worker: WorkerId, files: WorkerFiles, limit_bytes: int
    ) -> None:
        super().__init__(daemon=True)
        self._cluster, self._pod, self._worker = cluster, pod, worker
        self._files, self._limit_bytes = files, limit_bytes
        self._bookmark = files.bookmark_file(worker)  # holds the time of the last copied line
        self._has_ended = threading.Event()
        self._give_up_at = 0.0

    def run(self) -> None:
        while True:
            is_last = self._has_ended.is_set()
            try:
                self._copy()
            except ClusterError as error:
                is_last |= error.status == 404
            if is_last:
                return
            self._has_ended.wait(_RETRY_SECONDS)

    def finish(self) -> bool:
        """Signals that the worker has ended. False while the last lines are still being copied."""
        if not self._has_ended.is_set():
            self._give_up_at = time.monotonic() + _LOG_FLUSH_SECONDS
            self._has_ended.set()
        return not self.is_alive() or time.monotonic() > self._give_up_at

    def _copy(self) -> None:
        copied = None
        with suppress(OSError, ValueError):
            copied = _parse(self._bookmark.read_text())
        for stamp, text in _stamped(self._cluster.log(self._pod, CONTAINER)):
            if copied is None or stamp > copied:
                self._files.append(self._worker, text.encode(), self._limit_bytes)
                with suppress(OSError):  # a full disk
                    self._bookmark.write_text(stamp[1])


def _stamped(pieces: Iterator[str]) -> Iterator[tuple[Stamp, str]]:
    stamp, begins_line = None, True
    for piece in pieces:
        text = piece
        if begins_line:
            first, _, text = piece.partition(" ")
            try:
                stamp = _parse(first)
            except ValueError:  # a message from the node, such as that the container is gone
                stamp = None
        begins_line = piece.endswith("\n")
        if stamp:
            yield stamp, text


def _parse(text: str) -> Stamp:
    return datetime.fromisoformat(text).astimezone(), text
