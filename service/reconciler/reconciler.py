"""The control loop: for each experiment, observe, decide, store and act."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import redis
from sqlalchemy.exc import SQLAlchemyError

from replayforge.api_schema.status import State
from replayforge.service.backends.base import Backend
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.plan import Limits, Observed, Plan
from replayforge.service.lifecycle.records import ACTIVE, Record, RequestedAction
from replayforge.service.lifecycle.transition import transition
from replayforge.service.metrics.incidents import incidents
from replayforge.service.reconciler.artifacts_status import ArtifactsStatus
from replayforge.service.reconciler.executor import Executor
from replayforge.service.reconciler.observer import Observer
from replayforge.service.reconciler.redis_status import RedisStatus
from replayforge.service.reconciler.searches import Searches
from replayforge.service.scheduler.admission import Admission, Verdict
from replayforge.service.scheduler.machine import usable_memory
from replayforge.service.scheduler.queue import QueuePass
from replayforge.service.scheduler.turns import Turns
from replayforge.service.settings import Settings
from replayforge.service.store.store import Store

logger = logging.getLogger(__name__)

_GARBAGE_COLLECTION_SECONDS = 60


class Reconciler:
    """Acts on the records of `command`, and admits those queued since `admits_since`."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        backend: Backend,
        client: redis.Redis,
        command: ProcessRef | None = None,
        admits_since: datetime | None = None,
    ) -> None:
        self._store, self._backend = store, backend
        self._command, self._admits_since = command, admits_since
        self._limits = Limits.from_settings(settings)
        self._redis = RedisStatus(client, longest_gap_seconds=settings.stall_seconds / 2)
        self.artifacts = ArtifactsStatus(settings.artifacts_location)
        machine_bytes = (settings.memory_bytes or usable_memory()) if backend.is_local else None
        parts = settings, store, backend, self._redis, self.artifacts, machine_bytes
        self._observer, self._executor = Observer(*parts, command), Executor(*parts)
        files = WorkerFiles(settings.data_dir)
        self.searches = Searches(store, self.artifacts, files, command, admits_since)
        self._admission_lock = DataFolder(settings.data_dir).lock("admission")
        self._turns = Turns()
        self._collect_garbage_at = 0.0
        self.is_shutting_down = False

    def own_records(self) -> list[Record]:
        return [record for record in self._store.unsettled() if record.command == self._command]

    def run_pass(self, only: Collection[str] | None = None) -> list[Record]:
        """Reconciles each experiment once. Returns the records as they were before the pass."""
        self.artifacts.begin_pass()
        if only is None and not self.is_shutting_down:
            self.searches.run_pass()
        chosen = [r for r in self._store.unsettled() if only is None or r.id in only]
        records = [record for record in chosen if self._owns_or_adopts(record)]
        self._redis.begin_pass()
        queued = []
        for record in records:
            if record.state != State.QUEUED or record.requested_action:
                with self._isolating_errors(record):
                    self._reconcile(record)
            elif not self._admits_since or record.queued_at >= self._admits_since:
                queued.append(record)
        if queued and not self.is_shutting_down:
            with self._admission_lock:  # other commands on this data folder share the machine
                self._schedule(queued)
        if self._redis.error:
            self._collect_garbage_at = 0.0
        elif only is None and time.monotonic() >= self._collect_garbage_at:
            with self._admission_lock, self._redis.recording_outage():
                self._executor.delete_orphaned_keys()
                self._collect_garbage_at = time.monotonic() + _GARBAGE_COLLECTION_SECONDS
        return records

    def _reconcile(self, record: Record, admission: Admission | None = None) -> Record:
        observed = self._observer.observe(record, admission, self.is_shutting_down)
        plan = transition(record, observed, self._limits)
        if not self._executor.prepare(plan):  # it met an outage, so decide again knowing that
            plan = transition(record, self._observer.with_outages(observed), self._limits)
        if not self._save(record, plan):
            return record  # a route wrote first, and the next pass sees what it wrote
        self._executor.act(plan)
        return plan.record

    def _save(self, before: Record, plan: Plan) -> bool:
        if plan.record != before and not self._store.save(plan.record, plan.history):
            return False
        incidents.record_change(before, plan.record)
        for event in plan.history.events:
            logger.info("Experiment %s: %s: %s", before.id, event.reason, event.message)
        return True

    def _schedule(self, queued: Sequence[Record]) -> None:
        queue = QueuePass(self._backend, self._observer.capacity(), self._observer.active_runs())
        for record in self._turns.order(queued):
            with self._isolating_errors(record):
                admission = queue.admit(record)
                is_shown = (admission.reason, admission.message) == (record.reason, record.message)
                if admission.verdict == Verdict.WAIT and is_shown:
                    continue  # which keeps a pass over a long queue cheap
                if (outcome := self._reconcile(record, admission)).state in ACTIVE:
                    queue.active.append(outcome)
                    self._turns.note_start(outcome)

    def _owns_or_adopts(self, record: Record) -> bool:
        """The data folder's controller takes over the runs of a command that has died."""
        if self._command is None and record.command and not record.command.is_alive():
            record.command = None
            if not record.sweep:  # `sweep run` tells the user that a sweep goes on without it
                record.requested_action = record.requested_action or RequestedAction.SUSPEND
            return self._store.save(record)
        return record.command == self._command

    @contextmanager
    def _isolating_errors(self, record: Record) -> Iterator[None]:
        """An exception fails at most the experiment that raised it."""
        try:
            yield
        except (redis.RedisError, SQLAlchemyError) as error:
            logger.warning("Experiment %s: will try again after %r", record.id, error)
        except Exception as error:
            message = f"The controller could not go on: {type(error).__name__}: {error}"
            if message == record.controller_error and record.state != State.QUEUED:
                return  # already recorded; a queued run has been resumed since, and fails again
            logger.exception("Experiment %s: %s", record.id, message)
            observed = Observed(time.time(), controller_error=message)
            for stored in self._store.unsettled():
                if stored.id == record.id:
                    self._save(stored, transition(stored, observed, self._limits))
