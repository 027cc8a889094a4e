"""Carries out a plan's actions on Redis, the backend and the artifacts."""

from dataclasses import dataclass, field

from pydantic import ValidationError

from replayforge.api_schema.status import Role
from replayforge.protocol.artifacts import Artifacts
from replayforge.protocol.control import RunControl
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Assignment, Counters
from replayforge.protocol.storage import check_access
from replayforge.service.backends.base import Backend
from replayforge.service.lifecycle.plan import (
    Action,
    CloseRun,
    Erase,
    Launch,
    OpenRun,
    Plan,
    RenewLease,
    ResetRun,
    SetActorCount,
    Stop,
    TrimReports,
)
from replayforge.service.lifecycle.records import ACTIVE, Record
from replayforge.service.reconciler.artifacts_status import ArtifactsStatus
from replayforge.service.reconciler.redis_status import RedisStatus
from replayforge.service.settings import Settings
from replayforge.service.store.store import Store, UnknownExperiment


@dataclass
class Executor:
    settings: Settings
    store: Store
    backend: Backend
    redis: RedisStatus
    artifacts: ArtifactsStatus
    machine_bytes: int | None
    _resume_point: Counters = field(default_factory=Counters)  # from `ResetRun`, for `OpenRun`
    _erased: set[str] = field(default_factory=set)  # since the last `delete_orphaned_keys`

    def prepare(self, plan: Plan) -> bool:
        """Does the plan's preparations. False if Redis or the artifacts' store did not answer."""
        with self.redis.recording_outage(), self.artifacts.recording_outage():
            for action in plan.preparations:
                self._perform(plan.record, action)
            return True
        return False

    def act(self, plan: Plan) -> None:
        for action in plan.actions:
            self._perform(plan.record, action)

    def delete_orphaned_keys(self) -> None:
        """Frees the keys of runs that ended while Redis was away, or that a snapshot brought back.

        The keys of unknown runs stay, since several stores can share a Redis.
        """
        for experiment_id in Keys.experiments_in(self.redis.client):
            try:
                is_over = self.store.get(experiment_id).state not in ACTIVE
            except UnknownExperiment:
                is_over = experiment_id in self._erased
            except ValidationError:  # a record written by a later release
                continue
            if is_over:
                RunControl(self.redis.client, experiment_id).close()
        self._erased.clear()

    def _perform(self, record: Record, action: Action) -> None:
        control = RunControl(self.redis.client, record.id)
        match action:
            case RenewLease():
                control.renew_lease(self.settings.lease_seconds)
            case ResetRun():
                # In this order, so that no straggler can add a checkpoint after the last step.
                control.close()
                check_access(self.artifacts.url)
                files = Artifacts(self.artifacts.url, record.id)
                files.delete_all_partial()
                self._resume_point = files.resume_point()
            case OpenRun():
                control.open(self._resume_point, self.settings.lease_seconds, record.limit_met)
            case Launch(workers):
                control.assign_all(workers, self._assignment(record, workers[0].role))
                self.backend.launch(record, workers)
            case Stop(worker, force):
                self.backend.stop(worker, force)
            case SetActorCount(count):
                control.set_actor_count(count)
            case TrimReports():
                control.trim_reports(record.reports_cursor)
            case CloseRun():
                control.close()
            case Erase() if not self.artifacts.error:
                self.backend.remove(record.id)
                with self.artifacts.recording_outage():
                    Artifacts(self.artifacts.url, record.id).delete_all()
                    self.store.remove(record.id)
                    self._erased.add(record.id)

    def _assignment(self, record: Record, role: Role) -> Assignment:
        is_probe = role == Role.PROBE  # which has `probe_seconds` in place of a stall limit
        return Assignment(
            spec=record.spec,
            environment=record.environment,
            stall_seconds=None if is_probe else self.settings.stall_seconds,
            machine_bytes=self.machine_bytes if is_probe else None,
        )
