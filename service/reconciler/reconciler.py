"""The effects around a decision: reading the world, storing the plan and carrying it out."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

import redis
from sqlalchemy.exc import SQLAlchemyError

from replayforge._api_schema.status import Role, State
from replayforge._exchange.artifacts import Artifacts
from replayforge._exchange.control import RunControl
from replayforge._exchange.messages import Assignment
from replayforge._service.backends.base import Admission, Backend
from replayforge._service.folder import DataFolder
from replayforge._service.processes import ProcessRef
from replayforge._service.reconciler.decision import decide
from replayforge._service.reconciler.plan import (
    Action,
    CloseRun,
    Erase,
    Launch,
    Limits,
    Observed,
    OpenRun,
    Stop,
)
from replayforge._service.records import ACTIVE, Record, Wish, now
from replayforge._service.settings import Settings
from replayforge._service.store.store import Store

logger = logging.getLogger(__name__)


class Reconciler:
    """Acts on the records of `owner`, and admits those queued since `admits_since`."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        backend: Backend,
        client: redis.Redis,
        owner: ProcessRef | None = None,
        admits_since: datetime | None = None,
    ) -> None:
        self._settings, self._store, self._backend, self._redis = settings, store, backend, client
        self._owner, self._admits_since = owner, admits_since
        self._limits = Limits(
            settings.max_restarts, settings.probe_seconds, settings.suspend_seconds
        )
        self._admission_lock = DataFolder(settings.data_dir).lock("admission")
        self._redis_error: str | None = None
        self.is_shutting_down = False

    def own_records(self) -> list[Record]:
        return [record for record in self._store.unsettled() if record.owner == self._owner]

    def run_pass(self, only_id: str | None = None) -> list[Record]:
        """Returns the records as they were before the pass."""
        records = [r for r in self._store.unsettled() if only_id in (None, r.id) and self._owns(r)]
        self._redis_error = None
        queued = [r for r in records if r.state == State.QUEUED and not r.wish]
        for record in records:
            if record.state != State.QUEUED or record.wish:
                with self._contained(record):
                    self._reconcile(record)
        if queued and not self.is_shutting_down:
            with self._admission_lock:  # other commands on this folder share the machine
                self._work_queue(queued)
        return records

    def _owns(self, record: Record) -> bool:
        if self._owner is None and record.owner and not record.owner.is_alive():
            record.owner, record.wish = None, record.wish or Wish.SUSPEND
            return self._store.save(record)
        return record.owner == self._owner

    def _work_queue(self, queued: Sequence[Record]) -> None:
        """Strictly in order, so that small runs cannot starve a large one."""
        # Workers whose controller has been silent for longer than the lease have exited.
        lapsed = now() - timedelta(seconds=self._settings.lease_seconds)
        active = [
            record
            for record in self._store.unsettled()
            if record.state in ACTIVE
            and (record.owner == self._owner or record.updated_at > lapsed)
        ]
        first_waiting = None
        for record in queued:
            if self._admits_since and record.queued_at < self._admits_since:
                continue
            with self._contained(record):
                admission = self._backend.admit(record, active)
                if first_waiting and admission.verdict != "refuse":
                    message = f"Waits in the queue behind {first_waiting}."
                    admission = Admission("wait", "waiting_in_queue", message)
                elif admission.verdict == "wait":
                    first_waiting = record.id
                if (outcome := self._reconcile(record, admission)).state in ACTIVE:
                    active.append(outcome)

    @contextmanager
    def _contained(self, record: Record) -> Iterator[None]:
        """An error costs at most the experiment that it came from."""
        try:
            yield
        except (redis.RedisError, SQLAlchemyError) as error:
            logger.warning("Experiment %s: will try again after %r", record.id, error)
        except Exception as error:
            fault = f"The controller could not go on: {type(error).__name__}: {error}"
            if fault == record.fault and record.state != State.QUEUED:  # a resume meets it anew
                return
            logger.exception("Experiment %s: %s", record.id, fault)
            for stored in self._store.unsettled():
                if stored.id == record.id:
                    stored.fault = fault
                    if stored.state == State.QUEUED:
                        stored.state, stored.owner = State.FAILED, None
                        stored.reason, stored.message = "controller_error", fault
                    self._store.save(stored)

    def _reconcile(self, record: Record, admission: Admission | None = None) -> Record:
        plan = decide(record, self._observe(record, admission), self._limits)
        if plan.record != record and not self._store.save(plan.record, plan.history):
            return record  # a route wrote first; the next pass sees what it wrote
        for event in plan.history.events:
            logger.info("Experiment %s: %s: %s", record.id, event.reason, event.message)
        for action in plan.actions:
            self._perform(plan.record, action)
        return plan.record

    def _observe(self, record: Record, admission: Admission | None) -> Observed:
        observed = Observed(
            time.time(), admission=admission, is_shutting_down=self.is_shutting_down
        )
        if record.state in ACTIVE:
            observed.workers = {
                worker.name: self._backend.observe(record.worker_id(worker))
                for worker in record.workers
                if worker.attempt
            }
        try:
            if self._redis_error is None:  # one timeout a pass is enough
                self._read_redis(record, observed)
        except redis.RedisError as error:
            self._redis_error, observed.run = str(error), None
        observed.redis_error = self._redis_error
        return observed

    def _read_redis(self, record: Record, observed: Observed) -> None:
        if observed.admission and observed.admission.verdict == "admit":
            self._redis.ping()
        if record.state not in ACTIVE:
            return
        control = RunControl(self._redis, record.id)
        if record.fault:  # reading may be what went wrong, so only clear up
            control.close()
            return
        observed.run = control.state()
        if observed.run:
            observed.reports = control.reports_after(record.reports_cursor)
            with suppress(redis.OutOfMemoryError):  # a full Redis must not block the clean-up
                control.renew_lease(self._settings.lease_seconds)

    def _perform(self, record: Record, action: Action) -> None:
        control = RunControl(self._redis, record.id)
        match action:
            case OpenRun():
                control.open(self._artifacts(record).resume_point(), self._settings.lease_seconds)
            case Launch(workers):
                for worker in workers:
                    environment = None if worker.role == Role.PROBE else record.environment
                    control.assign(worker, Assignment(spec=record.spec, environment=environment))
                self._backend.launch(record, workers)
            case Stop(worker, force):
                self._backend.stop(worker, force)
            case CloseRun():
                control.close()
            case Erase():
                self._backend.remove(record.id)
                self._artifacts(record).delete_all()
                self._store.remove(record.id)

    def _artifacts(self, record: Record) -> Artifacts:
        return Artifacts(self._settings.artifacts_location, record.id)
