"""Runs one worker a step at a time, and turns its end into a report and an exit code."""

import importlib
import logging
import os
import random
from pathlib import Path

import numpy as np

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import ExitCode, Exited, Failed, WorkerId
from replayforge.protocol.storage import retrying
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.clock import Clock, RealClock
from replayforge.workers.runtime.context import Context, Worker, WorkerFactory
from replayforge.workers.runtime.errors import STOP_REQUESTED, Interrupted, WorkerError
from replayforge.workers.runtime.fenced_artifacts import FencedArtifacts
from replayforge.workers.runtime.heartbeat import HeartbeatThread
from replayforge.workers.runtime.outages import OutageWaiter
from replayforge.workers.runtime.working_copy import WorkingCopy, require_unhidden, stored_code
from replayforge.workers.transport.connection import connect_worker
from replayforge.workers.transport.control_link import ControlLink

log = logging.getLogger(__name__)

# Imported on demand, so that only a learner loads TensorFlow.
_WORKERS = {
    Role.PROBE: ("probe.worker", "Probe"),
    Role.ACTOR: ("actor.worker", "make_actor"),
    Role.LEARNER: ("learner.worker", "Learner"),
    Role.EVALUATOR: ("evaluator.worker", "Evaluator"),
}
_MAX_MESSAGE_LENGTH = 2000


def load_worker(role: Role) -> WorkerFactory:
    module, name = _WORKERS[role]
    return getattr(importlib.import_module(f"replayforge.workers.{module}"), name)


class Runner:
    """Builds its worker at the first step, with `make_worker` or else by the worker's role."""

    clock: Clock = RealClock()
    shares_process = False

    def __init__(
        self,
        worker: WorkerId,
        redis_url: str,
        artifacts_url: str,
        make_worker: WorkerFactory | None = None,
    ) -> None:
        self._make_worker = make_worker
        self._link = ControlLink(connect_worker(redis_url), worker)
        self._artifacts_url = artifacts_url
        self._context: Context | None = None
        self._worker: Worker | None = None
        self._code: WorkingCopy | None = None
        self._interrupted = self._has_heartbeat = False
        self._activity = ActivityTracker()
        self._outage_waiter = OutageWaiter(self._link, self._may_wait_for_artifacts, self._activity)

    def interrupt(self) -> None:
        """Asks the worker to save what it holds and stop. Safe in a signal handler."""
        self._interrupted = True
        if self._context:
            self._context.interrupted = True

    def step(self) -> ExitCode | None:
        """The worker's exit code, or None while it goes on."""
        with retrying(self._outage_waiter):
            return self._step()

    def _step(self) -> ExitCode | None:
        try:
            if self._worker is None:
                self._worker = self._start()
                self._activity.is_started = True
                if self._has_heartbeat:  # at once, since the first step may hang
                    self._link.beat("working")
            self._activity.tick()
            if not self._worker.step():
                return None
            self._link.finish()
            log.info("%s finished", self._link.worker.name)
            code = ExitCode.FINISHED
        except Interrupted as interruption:
            code = self._leave(interruption)
        except Exception as error:
            code = self._fail(error)
        if self._worker:
            self._worker.close()
        if self._code:
            self._code.close()
        self._link.close()
        return code

    def _start(self) -> Worker:
        worker = self._link.worker
        log.info("%s starts, attempt %d", worker.name, worker.attempt)
        if not self._link.claim():
            raise Interrupted("another process has already run as this attempt")
        assignment = self._link.assignment()
        if assignment.stall_seconds and not self.shares_process:
            self._has_heartbeat = self._outage_waiter.has_heartbeat = True
            HeartbeatThread(
                self._link, self._activity, assignment.stall_seconds, self._abort
            ).start()
        else:
            self._link.beat("unwatched")
        context = self._context = Context(
            self._link,
            FencedArtifacts(
                self._artifacts_url, self._link, self._may_wait_for_disk, self._activity
            ),
            assignment.spec,
            assignment.environment,
            self.clock,
            self._activity,
            self.shares_process,
            machine_bytes=assignment.machine_bytes,
        )
        if self._interrupted:
            raise Interrupted(STOP_REQUESTED)
        # The libraries load before the user's code is on the path, as they do for a forked worker.
        make_worker = self._make_worker or load_worker(worker.role)
        if assignment.spec.code and not self.shares_process:  # an inline run's backend does this
            self._code = WorkingCopy(stored_code(self._artifacts_url, assignment.spec.code))
            os.chdir(self._code.path)
        if assignment.spec.code:
            require_unhidden(Path.cwd(), assignment.spec.imported_modules().values())
        random.seed(context.seed())  # for environments that use the global generators
        np.random.seed(context.seed())
        return make_worker(context)

    def _may_wait_for_disk(self) -> bool:
        return self.clock.can_wait and not self._interrupted

    def _may_wait_for_artifacts(self) -> bool:
        """A learner that is told to stop tries to checkpoint until its grace period is over."""
        has_trained = self._link.worker.role == Role.LEARNER and self._worker is not None
        return not self._interrupted or (has_trained and self.clock.can_wait)

    def _leave(self, interruption: Interrupted) -> ExitCode:
        worker = self._link.worker
        message = f"{worker.name} stops: {interruption}"
        log.info("%s", message)
        self._link.try_report(Exited(worker=worker.name, attempt=worker.attempt, message=message))
        return ExitCode.INTERRUPTED

    def _abort(self, error: WorkerError) -> None:
        """Reports the error and ends the process. The heartbeat calls it when the worker hangs."""
        os._exit(self._fail(error))

    def _fail(self, error: Exception) -> ExitCode:
        worker = self._link.worker
        log.error("%s failed", worker.name, exc_info=error)
        if isinstance(error, WorkerError):
            reason, retry, cause = error.reason, error.retry, str(error)
        else:
            reason, retry, cause = Reason.WORKER_ERROR, True, f"{type(error).__name__}: {error}"
        message = f"{worker.name}: {cause}"[:_MAX_MESSAGE_LENGTH]
        failure = Failed(
            worker=worker.name,
            attempt=worker.attempt,
            reason=reason,
            message=message.encode(errors="replace").decode(),
            retry=retry,
        )
        if not self._link.try_report(failure, cause=error):
            log.error("%s", message)  # the controller falls back on the log's last line
        return ExitCode.CRASHED if retry else ExitCode.UNRECOVERABLE
