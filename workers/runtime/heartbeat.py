"""A thread that tells the controller how its worker is, and notices when the worker hangs."""

import faulthandler
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

import redis

from replayforge.api_schema.status import Role
from replayforge.protocol.messages import OWN_WORK_FACTOR, SLOW_SECONDS, Activity
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import (
    EnvironmentHung,
    Interrupted,
    WorkerError,
    WorkerStuck,
)
from replayforge.workers.transport.link import Link

log = logging.getLogger(__name__)

_BEAT_SECONDS = 1.0


class HeartbeatThread(threading.Thread):
    def __init__(
        self,
        link: Link,
        tracker: ActivityTracker,
        stall_seconds: float,
        give_up: Callable[[WorkerError], None],
    ) -> None:
        super().__init__(daemon=True)
        self._link = link
        self._tracker = tracker
        self._stall_seconds = stall_seconds
        self._give_up = give_up

    def run(self) -> None:
        # Counted in beats, so that time spent frozen, asleep or without Redis does not count.
        progress, idle_seconds = self._tracker.progress, 0.0
        while True:
            # Native code that holds the interpreter stops this thread too, but not this timer.
            faulthandler.dump_traceback_later(_BEAT_SECONDS + 0.75 * self._stall_seconds)
            with suppress(Interrupted, redis.RedisError):  # the worker meets these itself
                self._link.beat(_activity(self._tracker, idle_seconds))
            time.sleep(_BEAT_SECONDS)
            is_idle = self._tracker.progress == progress and not self._tracker.blocked_by
            progress, idle_seconds = (
                self._tracker.progress,
                idle_seconds + _BEAT_SECONDS if is_idle else 0,
            )
            if error := self._diagnose(idle_seconds):
                frame = sys._current_frames()[threading.main_thread().ident or 0]
                log.error("it hangs here:\n%s", "".join(traceback.format_stack(frame)).rstrip())
                self._give_up(error)

    def _diagnose(self, idle_seconds: float) -> WorkerError | None:
        advice = "if it is just slow, raise REPLAYFORGE_STALL_SECONDS"
        limit, index = self._stall_seconds, self._tracker.environment
        if index is not None and idle_seconds >= limit:
            return EnvironmentHung(f"environment {index} gave no answer for {limit:g} s; {advice}")
        # Further replicas stand still whenever the first does, which may have a good reason.
        follows = self._link.worker.role == Role.LEARNER and self._link.worker.rank > 0
        if idle_seconds >= OWN_WORK_FACTOR * limit and not follows:
            return WorkerStuck(f"it got nowhere for {OWN_WORK_FACTOR * limit:g} s; {advice}")
        return None


def _activity(tracker: ActivityTracker, idle_seconds: float) -> Activity:
    if tracker.blocked_by:
        return tracker.blocked_by
    if not tracker.is_started:
        return "starting"
    is_slow = tracker.environment is not None and idle_seconds >= SLOW_SECONDS
    return "environment_slow" if is_slow else "working"
