"""The inputs of the transition function, and the plan that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple, Self

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import CurvePoint, Event, Level, State, WorkerState
from replayforge.protocol.messages import Report, RunState, WorkerId
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.lifecycle.records import (
    History,
    NoticeKind,
    Record,
    Teardown,
    WorkerRecord,
)
from replayforge.service.scheduler.admission import Admission
from replayforge.service.scheduler.memory import MemoryCapacity
from replayforge.service.settings import Settings

SHORT_GRACE_SECONDS = 3.0


class Explanation(NamedTuple):
    reason: Reason
    message: str


@dataclass(frozen=True)
class Limits:
    """The settings that the transition function reads."""

    max_restarts: int
    probe_seconds: float
    suspend_seconds: float
    stall_seconds: float
    start_seconds: float
    max_evictions: int

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(*(getattr(settings, limit.name) for limit in fields(cls)))


@dataclass
class Observed:
    """What the backend, Redis and the scheduler say about one experiment."""

    time: float
    workers: Mapping[str, WorkerObservation] = field(default_factory=dict)
    run: RunState | None = None
    reports: Sequence[tuple[str, Report]] = ()  # each with the cursor that follows it
    curves: Sequence[CurvePoint] = ()  # as stored; read only when a final score is reported
    is_run_stale: bool = False  # Redis restored the run's keys from a snapshot or a replica
    redis_error: str | None = None
    artifacts_error: str | None = None
    controller_error: str | None = None  # raised while this experiment was being reconciled
    listening_seconds: float = 0.0  # since the last outage of Redis or of the controller
    capacity: MemoryCapacity = field(default_factory=MemoryCapacity)
    active_runs: Sequence[Record] = ()  # read only while this run is probed
    replay_bytes: int = 0  # in Redis; measured only while Redis is full
    admission: Admission | None = None  # for a queued experiment
    is_shutting_down: bool = False


class RenewLease:
    """Tells the run's workers that they still have a controller."""


class ResetRun:
    """Clears the keys and partial files of an earlier start, and finds the newest checkpoint."""


class OpenRun:
    """Creates the run's Redis keys, at the checkpoint that `ResetRun` found."""


class TrimReports:
    """Drops from Redis the reports that the stored record already covers."""


class CloseRun:
    """Deletes the run's Redis keys."""


class Erase:
    """Deletes the experiment's logs, files and record."""


@dataclass(frozen=True)
class Launch:
    """Workers of one role and one attempt, with consecutive ranks."""

    workers: tuple[WorkerId, ...]


@dataclass(frozen=True)
class Stop:
    worker: WorkerId
    force: bool


@dataclass(frozen=True)
class SetActorCount:
    """Tells the workers how many actors the run has, and fences any beyond those."""

    count: int


Action = (
    RenewLease | ResetRun | OpenRun | TrimReports | CloseRun | Erase | Launch | Stop | SetActorCount
)


@dataclass
class Plan:
    """The next record, and what to do about it. Only these methods write state and reason."""

    record: Record
    observed: Observed
    limits: Limits
    history: History = field(default_factory=History)
    preparations: list[Action] = field(default_factory=list)  # done first; safe if nothing follows
    actions: list[Action] = field(default_factory=list)  # done once the record is stored

    def is_alive(self, worker: WorkerRecord) -> bool:
        observation = self.observed.workers.get(worker.name)
        return observation is not None and observation.is_alive

    @cached_property
    def has_unplaced_worker(self) -> bool:
        """Whether a worker waits for a node or a queue. Cached, since each eviction asks."""
        unplaced = (NoticeKind.UNSCHEDULABLE, NoticeKind.QUEUED)
        return any(
            worker.state == WorkerState.RUNNING and worker.notice and worker.notice.kind in unplaced
            for worker in self.record.workers
        )

    def add_event(self, level: Level, reason: Reason, message: str) -> None:
        time = datetime.fromtimestamp(self.observed.time, UTC)
        self.history.events.append(Event(time=time, level=level, reason=reason, message=message))

    def set_reason(self, reason: Reason | None, message: str | None) -> None:
        self.record.reason, self.record.message = reason, message

    def set_state(self, state: State, reason: Reason | None, message: str | None) -> None:
        self.record.state = state
        self.set_reason(reason, message)

    def enter(self, state: State, reason: Reason, message: str) -> None:
        """Sets the state, and adds an event that says so."""
        self.set_state(state, reason, message)
        self.add_event("error" if state == State.FAILED else "info", reason, message)

    def begin_teardown(
        self, state: State, reason: Reason, message: str, grace_seconds: float = SHORT_GRACE_SECONDS
    ) -> None:
        """Stops the workers, and then enters `state`. Those that outlast the grace are killed."""
        kill_at = self.observed.time + grace_seconds
        self.record.teardown = Teardown(
            state=state, reason=reason, message=message, kill_at=kill_at
        )
        self.set_state(State.STOPPING, reason, message)
