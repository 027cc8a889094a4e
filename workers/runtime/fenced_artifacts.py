"""An experiment's files as a worker sees them: only the current attempt may change them."""

import errno
import time
from collections.abc import Callable

from replayforge.protocol.artifacts import Artifacts
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import DiskFull
from replayforge.workers.transport.control_link import ControlLink

_RETRY_SECONDS = 1.0


class FencedArtifacts(Artifacts):
    def __init__(
        self,
        url: str,
        link: ControlLink,
        may_wait: Callable[[], bool],
        activity: ActivityTracker | None = None,
    ) -> None:
        super().__init__(url, link.worker.experiment_id)
        self._link = link
        self._activity = activity or ActivityTracker()
        self._may_wait = may_wait

    def write(self, name: str, content: bytes) -> None:
        """Waits for room on a full disk, since another run may have filled it."""
        while True:
            try:
                super().write(name, content)
                break
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                if not self._may_wait():
                    raise DiskFull(f"could not write {name}: {error.strerror}") from error
            self._activity.blocked_by = "disk_full"
            time.sleep(_RETRY_SECONDS)
        self._activity.blocked_by = None

    def _check_may_change(self) -> None:
        self._link.check_current()
        self._activity.tick()
