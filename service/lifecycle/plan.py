"""What a decision is made from, and what it consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from replayforge.api_schema.status import Event, State
from replayforge.protocol.messages import Counters, Report, RunState, WorkerId
from replayforge.service.backends.base import Admission, WorkerObservation
from replayforge.service.lifecycle.records import Ending, Record, WorkerRecord
from replayforge.service.scheduler.memory import Room
from replayforge.service.store.store import History

Level = Literal["info", "warning", "error"]
SHORT_GRACE_SECONDS = 3.0


@dataclass(frozen=True)
class Limits:
    max_restarts: int
    probe_seconds: float
    suspend_seconds: float
    stall_seconds: float
    start_seconds: float
    max_evictions: int


@dataclass
class Observed:
    """Read in this order, so that a dead worker's last reports are never missed."""

    time: float
    workers: Mapping[str, WorkerObservation] = field(default_factory=dict)
    run: RunState | None = None
    reports: Sequence[tuple[str, Report]] = ()
    redis_error: str | None = None
    origin: Counters = field(default_factory=Counters)  # where an admitted run starts from
    listening_seconds: float = 0.0  # since Redis, or the controller, was last away
    room: Room = field(default_factory=Room)
    replay_bytes: int = 0  # in Redis; measured only while that is full
    admission: Admission | None = None  # for a queued experiment
    is_shutting_down: bool = False


@dataclass(frozen=True)
class OpenRun:
    pass


@dataclass(frozen=True)
class Launch:
    workers: tuple[WorkerId, ...]


@dataclass(frozen=True)
class Stop:
    worker: WorkerId
    force: bool


@dataclass(frozen=True)
class CloseRun:
    pass


@dataclass(frozen=True)
class Erase:
    pass


Action = OpenRun | Launch | Stop | CloseRun | Erase


@dataclass
class Plan:
    """The next record and its history, which are stored before the actions are taken."""

    record: Record
    observed: Observed
    limits: Limits
    history: History = field(default_factory=History)
    actions: list[Action] = field(default_factory=list)

    def is_alive(self, worker: WorkerRecord) -> bool:
        sighting = self.observed.workers.get(worker.name)
        return sighting is not None and sighting.is_alive

    def note(self, level: Level, reason: str, message: str) -> None:
        time = datetime.fromtimestamp(self.observed.time, UTC)
        self.history.events.append(Event(time=time, level=level, reason=reason, message=message))

    def explain(self, reason: str | None, message: str | None) -> None:
        self.record.reason, self.record.message = reason, message

    def enter(self, state: State, reason: str, message: str) -> None:
        self.record.state = state
        self.explain(reason, message)
        self.note("error" if state == State.FAILED else "info", reason, message)

    def end(
        self, state: State, reason: str, message: str, grace_seconds: float = SHORT_GRACE_SECONDS
    ) -> None:
        """Heads for `state`. Workers that are still there after the grace are killed."""
        kill_at = self.observed.time + grace_seconds
        self.record.ending = Ending(state=state, reason=reason, message=message, kill_at=kill_at)
        self.record.state = State.STOPPING
        self.explain(reason, message)
