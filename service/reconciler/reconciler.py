"""The effects around a decision: reading the world, storing the plan and carrying it out."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

import redis
from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError

from replayforge.api_schema.status import Role, State
from replayforge.protocol.artifacts import Artifacts
from replayforge.protocol.control import RunControl
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Assignment
from replayforge.protocol.storage import check_access
from replayforge.service.backends.base import Admission, Backend
from replayforge.service.backends.machine import usable_memory
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.decision import decide
from replayforge.service.lifecycle.plan import (
    Action,
    CloseRun,
    Erase,
    Launch,
    Limits,
    Observed,
    OpenRun,
    Plan,
    Stop,
)
from replayforge.service.lifecycle.records import ACTIVE, Record, RequestedAction, now
from replayforge.service.metrics.incidents import incidents
from replayforge.service.reconciler.shared_artifacts import SharedArtifacts
from replayforge.service.reconciler.shared_redis import SharedRedis
from replayforge.service.scheduler import memory
from replayforge.service.settings import Settings
from replayforge.service.store.curves import Curves
from replayforge.service.store.store import Store, UnknownExperiment

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 60


class Reconciler:
    """Acts on the records of `owner`, and admits those queued since `admits_since`."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        curves: Curves,
        backend: Backend,
        client: redis.Redis,
        owner: ProcessRef | None = None,
        admits_since: datetime | None = None,
    ) -> None:
        self._settings, self._store, self._curves, self._backend = settings, store, curves, backend
        self._redis = SharedRedis(client, longest_gap_seconds=settings.stall_seconds / 2)
        self._files = SharedArtifacts(settings.artifacts_location)
        self._owner, self._admits_since = owner, admits_since
        self._limits = Limits(
            settings.max_restarts,
            settings.probe_seconds,
            settings.suspend_seconds,
            settings.stall_seconds,
            settings.start_seconds,
            settings.max_evictions,
        )
        self._machine_bytes = (
            (settings.memory_bytes or usable_memory()) if backend.is_local else None
        )
        self._admission_lock = DataFolder(settings.data_dir).lock("admission")
        self._sweep_at = 0.0
        self._erased: set[str] = set()  # since the last sweep
        self.is_shutting_down = False

    @property
    def artifacts_error(self) -> str | None:
        """Set while the artifacts' store does not answer, and so no run starts or is erased."""
        return self._files.error

    def own_records(self) -> list[Record]:
        return [record for record in self._store.unsettled() if record.owner == self._owner]

    def run_pass(self, only: Collection[str] | None = None) -> list[Record]:
        """Returns the records as they were before the pass."""
        unsettled = self._store.unsettled()
        records = [r for r in unsettled if (only is None or r.id in only) and self._owns(r)]
        self._redis.begin_pass()
        self._files.begin_pass()
        queued = [r for r in records if r.state == State.QUEUED and not r.wish]
        for record in records:
            if record.state != State.QUEUED or record.wish:
                with self._contained(record):
                    self._reconcile(record)
        if queued and not self.is_shutting_down:
            with self._admission_lock:  # other commands on this folder share the machine
                self._work_queue(queued)
        if self._redis.error:
            self._sweep_at = 0.0
        elif only is None and time.monotonic() >= self._sweep_at:
            with self._admission_lock, self._redis.noting_errors():
                self._sweep()
        return records

    def _sweep(self) -> None:
        """Frees the keys of runs that ended while Redis was away, or that a snapshot brought back.

        Those of unknown runs stay, since several stores can share a Redis.
        """
        for experiment_id in Keys.experiments_in(self._redis.client):
            try:
                is_over = self._store.get(experiment_id).state not in ACTIVE
            except UnknownExperiment:
                is_over = experiment_id in self._erased
            except ValidationError:  # the record of a later version
                continue
            if is_over:
                RunControl(self._redis.client, experiment_id).close()
        self._erased.clear()
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS

    def _owns(self, record: Record) -> bool:
        if self._owner is None and record.owner and not record.owner.is_alive():
            record.owner = None
            if not record.sweep:  # its command has said that it goes on
                record.wish = record.wish or RequestedAction.SUSPEND
            return self._store.save(record)
        return record.owner == self._owner

    def _work_queue(self, queued: Sequence[Record]) -> None:
        """Strictly in order, so that small runs cannot starve a large one. A sweep that is at its
        cap lets others pass."""
        active = self._active_records()
        first_waiting = None
        for record in queued:
            if self._admits_since and record.queued_at < self._admits_since:
                continue
            with self._contained(record):
                if (admission := _sweeps_cap(record, active)) is None:
                    admission = self._admission(record, active)
                    if first_waiting and admission.verdict != "refuse":
                        message = f"Waits in the queue behind {first_waiting}."
                        admission = Admission("wait", "waiting_in_queue", message)
                    elif admission.verdict == "wait":
                        first_waiting = record.id
                if admission == Admission("wait", record.reason or "", record.message or ""):
                    continue
                if (outcome := self._reconcile(record, admission)).state in ACTIVE:
                    active.append(outcome)

    def _admission(self, record: Record, active: Sequence[Record]) -> Admission:
        admission = self._backend.admit(record, active)
        if admission.verdict == "admit" and not self._redis.error:
            with self._redis.noting_errors():
                room = self._room(active)
                misfit = memory.check_fit(record, room)
                if misfit and misfit.verdict == "wait":  # only a fresh estimate may refuse it
                    return misfit
                return memory.check_policy(room) or admission
        return admission

    def _room(self, active: Sequence[Record]) -> memory.Room:
        info = self._redis.info
        return memory.Room(
            redis_bytes=info.get("maxmemory") or None,
            redis_policy=info.get("maxmemory_policy", "noeviction"),
            machine_bytes=self._machine_bytes,
            holds_redis=self._settings.redis_on_this_machine or self._redis.is_on_this_machine,
            others=[record for record in active if len(record.workers) > 1],
        )

    def _active_records(self) -> list[Record]:
        # Workers whose controller has been silent for longer than the lease have exited.
        lapsed = now() - timedelta(seconds=self._settings.lease_seconds)
        return [
            record
            for record in self._store.unsettled()
            if record.state in ACTIVE
            and (record.owner == self._owner or record.updated_at > lapsed)
        ]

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
                    before, stored.fault = stored.model_copy(), fault
                    if stored.state == State.QUEUED:
                        stored.state, stored.owner = State.FAILED, None
                        stored.reason, stored.message = "controller_error", fault
                    if self._store.save(stored):
                        incidents.note(before, stored)

    def _reconcile(self, record: Record, admission: Admission | None = None) -> Record:
        plan = decide(record, self._observe(record, admission), self._limits)
        self._curves.make_way(record.id, plan.history)
        if plan.record != record and not self._store.save(plan.record, plan.history):
            return record  # a route wrote first; the next pass sees what it wrote
        incidents.note(record, plan.record)
        for event in plan.history.events:
            logger.info("Experiment %s: %s: %s", record.id, event.reason, event.message)
        for action in plan.actions:
            self._perform(plan, action)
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
        if not self._redis.error:
            with self._redis.noting_errors():
                self._read_redis(record, observed)
        if self._redis.error:
            observed.redis_error, observed.run = self._redis.error, None
        elif admission and admission.verdict == "admit":
            self._read_artifacts(record, observed)
        return observed

    def _read_artifacts(self, record: Record, observed: Observed) -> None:
        if not self._files.error:
            with self._files.noting_errors():
                check_access(self._files.url)
                artifacts = self._artifacts(record)
                artifacts.delete_all_partial()
                observed.origin = artifacts.resume_point()
        if self._files.error:
            observed.admission = Admission("wait", "artifacts_unavailable", self._files.error)

    def _read_redis(self, record: Record, observed: Observed) -> None:
        control = RunControl(self._redis.client, record.id)
        if observed.admission and observed.admission.verdict == "admit":
            control.close()  # what an earlier start left must not pass for this one's
            observed.room = self._room([])
        if record.state not in ACTIVE:
            return
        if record.fault:  # reading may be what went wrong, so only clear up
            control.close()
            return
        if (run := control.state()) is None:
            return
        observed.reports = control.reports_after(record.reports_cursor)
        if run.server != self._redis.info["run_id"]:  # what it restored may be out of date
            control.close()
            return
        control.renew_lease(self._settings.lease_seconds)
        observed.run, observed.listening_seconds = run, self._redis.listening_seconds
        observed.room = self._room(self._active_records() if len(record.workers) == 1 else [])
        if any(heartbeat.activity == "redis_full" for heartbeat in run.heartbeats.values()):
            observed.replay_bytes = control.replay_bytes()

    def _perform(self, plan: Plan, action: Action) -> None:
        record = plan.record
        control = RunControl(self._redis.client, record.id)
        match action:
            case OpenRun():
                control.open(plan.observed.origin, self._settings.lease_seconds, record.limit_met)
            case Launch(workers):
                for worker in workers:
                    control.assign(worker, self._assignment(record, worker.role))
                self._backend.launch(record, workers)
            case Stop(worker, force):
                self._backend.stop(worker, force)
            case CloseRun():
                control.close()
            case Erase() if not self.artifacts_error:
                self._backend.remove(record.id)
                with self._files.noting_errors():
                    self._artifacts(record).delete_all()
                    self._store.remove(record.id)
                    self._erased.add(record.id)

    def _assignment(self, record: Record, role: Role) -> Assignment:
        if role == Role.PROBE:  # it has a deadline of its own
            return Assignment(
                spec=record.spec, environment=record.environment, machine_bytes=self._machine_bytes
            )
        return Assignment(
            spec=record.spec,
            environment=record.environment,
            stall_seconds=self._settings.stall_seconds,
        )

    def _artifacts(self, record: Record) -> Artifacts:
        return Artifacts(self._files.url, record.id)


def _sweeps_cap(record: Record, active: Sequence[Record]) -> Admission | None:
    sweep = record.sweep
    if sweep is None or sum(other.sweep == sweep for other in active) < sweep.max_concurrent:
        return None
    message = f"Waits for its turn; sweep {sweep.id} runs {sweep.max_concurrent} at once."
    return Admission("wait", "waiting_for_sweep", message)
