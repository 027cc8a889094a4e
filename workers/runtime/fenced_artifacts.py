"""An experiment's files as a worker sees them: only the current attempt may change them."""

import errno
import time
from collections.abc import Callable

from replayforge.protocol.artifacts import Artifacts
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import DiskFull
from replayforge.workers.transport.link import Link

_RETRY_SECONDS = 1.0


class FencedArtifacts(Artifacts):
    def __init__(
        self,
        url: str,
        link: Link,
        may_wait: Callable[[], bool],
        activity: ActivityTracker | None = None,
    ) -> None:
        super().__init__(url, link.worker.experiment_id)
        self._link = link
        self._activity = activity or ActivityTracker()
        self._may_wait = may_wait

    def write(self, name: str, content: bytes) -> None:
        """Waits for room on a full disk, since the run that filled it may be another."""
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
        self._link.write()
        self._activity.tick()
