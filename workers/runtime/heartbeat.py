"""A thread that tells the controller what its worker is doing, and ends a worker that hangs."""

import faulthandler
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable

from replayforge.api_schema.status import Role
from replayforge.protocol.messages import COMPILE_STALL_FACTOR, SLOW_SECONDS, Activity
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentHung, WorkerError, WorkerStuck
from replayforge.workers.transport.control_link import ControlLink

log = logging.getLogger(__name__)

_BEAT_SECONDS = 1.0


class HeartbeatThread(threading.Thread):
    def __init__(
        self,
        link: ControlLink,
        activity: ActivityTracker,
        stall_seconds: float,
        abort: Callable[[WorkerError], None],
    ) -> None:
        super().__init__(daemon=True)
        self._link = link
        self._activity = activity
        self._stall_seconds = stall_seconds
        self._abort = abort

    def run(self) -> None:
        # Idle time is counted in beats, so that time frozen, asleep or without Redis is left out.
        activity, idle_seconds = self._activity, 0.0
        while True:
            progress = activity.progress
            # Native code that holds the interpreter's lock stops this thread, but not this timer.
            faulthandler.dump_traceback_later(_BEAT_SECONDS + 0.75 * self._stall_seconds)
            self._link.try_beat(self._describe(idle_seconds))
            time.sleep(_BEAT_SECONDS)
            is_idle = activity.progress == progress and not activity.blocked_by
            idle_seconds = idle_seconds + _BEAT_SECONDS if is_idle else 0.0
            if error := self._diagnose(idle_seconds):
                frame = sys._current_frames()[threading.main_thread().ident or 0]
                stack = "".join(traceback.format_stack(frame)).rstrip()
                log.error("the worker hangs here:\n%s", stack)
                self._abort(error)

    def _describe(self, idle_seconds: float) -> Activity:
        if blocked_by := self._activity.blocked_by:
            return blocked_by
        if not self._activity.is_started:
            return "starting"
        is_slow = self._activity.environment is not None and idle_seconds >= SLOW_SECONDS
        return "environment_slow" if is_slow else "working"

    def _diagnose(self, idle_seconds: float) -> WorkerError | None:
        advice = "if it is just slow, raise REPLAYFORGE_STALL_SECONDS"
        limit, index = self._stall_seconds, self._activity.environment
        if index is not None and idle_seconds >= limit:
            return EnvironmentHung(f"environment {index} gave no answer for {limit:g} s; {advice}")
        # The other replicas stand still whenever the chief does, which may have a good reason.
        follows_chief = self._link.worker.role == Role.LEARNER and self._link.worker.rank > 0
        if idle_seconds >= COMPILE_STALL_FACTOR * limit and not follows_chief:
            seconds = COMPILE_STALL_FACTOR * limit
            return WorkerStuck(f"the worker made no progress for {seconds:g} s; {advice}")
        return None
