"""How a worker waits out an outage of the artifact store."""

import logging
import time
from collections.abc import Callable
from typing import Any

from replayforge.protocol.storage import ArtifactsUnavailable
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import STOP_REQUESTED, Interrupted
from replayforge.workers.transport.control_link import ControlLink

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 2.0


class OutageWaiter:
    """A retry policy that retries while `may_wait()`, and tells the controller of the outage."""

    def __init__(
        self,
        link: ControlLink,
        may_wait: Callable[[], bool],
        activity: ActivityTracker | None = None,
    ) -> None:
        self._link = link
        self._activity = activity or ActivityTracker()
        self._may_wait = may_wait
        self.has_heartbeat = False

    def __call__(self, call: Callable[[], Any]) -> Any:
        pause = 0.0
        try:
            while True:
                try:
                    return call()
                except ArtifactsUnavailable as error:
                    if not pause:
                        log.warning("waiting for the artifact store: %s", error)
                    if not self._may_wait():
                        raise Interrupted(STOP_REQUESTED) from error
                if pause:  # one failed request is not worth showing
                    self._activity.blocked_by = "artifacts_unavailable"
                    self._link.beat("artifacts_unavailable")
                pause = min(2 * pause or _FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS)
                time.sleep(pause)
                self._link.check_current()  # a worker that was replaced must not write its file
        finally:
            if pause > _FIRST_PAUSE_SECONDS:
                self._activity.blocked_by = None
                if not self.has_heartbeat:
                    self._link.beat("unwatched")
