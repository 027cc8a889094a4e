"""What the controller stores about an experiment. To rename a field, write a migration."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Any, Self

from pydantic import BaseModel, Field

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.paths import with_value
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.references import references_of
from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import (
    CurvePoint,
    Event,
    Experiment,
    LearnerDevice,
    MemoryEstimate,
    Progress,
    Role,
    State,
    WorkerState,
    WorkerStatus,
)
from replayforge.api_schema.summary import Summary, Verdict
from replayforge.api_schema.tokens import ADMIN
from replayforge.protocol.control import START_OF_REPORTS
from replayforge.protocol.messages import Failed, StopLimit, WorkerId
from replayforge.service.host.processes import ProcessRef

ACTIVE = (State.STARTING, State.RUNNING, State.STOPPING)  # the run has workers, and keys in Redis
UNDER_WAY = (State.QUEUED, *ACTIVE)
ENDED = (State.SUCCEEDED, State.FAILED, State.CANCELLED)


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    return secrets.token_hex(6)


class RequestedAction(StrEnum):
    """What a user has asked for, until the state machine has carried it out."""

    SUSPEND = auto()
    RESUME = auto()
    CANCEL = auto()
    DELETE = auto()


class NoticeKind(StrEnum):
    STARTING = auto()  # the worker has not started, and the start deadline applies
    UNSCHEDULABLE = auto()  # no node has room for the worker
    QUEUED = auto()  # the worker waits in the cluster's queue, with no deadline
    REFUSED = auto()  # the worker can never start
    PREEMPTED = auto()  # the worker is being ended through no fault of its own
    KILLED = auto()  # the worker was ended for what it did, such as passing its memory limit
    UNKNOWN = auto()  # the backend cannot see the worker


class Notice(BaseModel):
    """A backend's explanation of why a worker has not started, or why it was ended."""

    kind: NoticeKind
    reason: Reason
    message: str

    @property
    def is_termination(self) -> bool:
        return self.kind in (NoticeKind.PREEMPTED, NoticeKind.KILLED)


class WorkerRecord(BaseModel):
    role: Role
    rank: int
    attempt: int = 0  # 0 until the worker's first launch since the run was admitted
    state: WorkerState = WorkerState.PENDING
    restarts: int = 0
    recent_deaths: int = 0  # the restarts that count against `max_restarts`
    recent_restarts: int = 0  # deaths and evictions together, which set the backoff
    recent_evictions: int = 0  # since the run last made progress
    furthest_progress: int = 0  # the run's highest progress at any of this worker's evictions
    launch_at: float = 0.0  # when a pending worker is due, or when a running one was launched
    pid: int | None = None
    pod: str | None = None
    has_run: bool = False
    notice: Notice | None = None
    last_termination: Notice | None = None  # the notice with which the previous attempt ended
    delayed_since: float | None = None  # when the start deadline began to count
    failed_at: float = 0.0
    waiting_for: str | None = None
    failure: Failed | None = None
    exit_message: str | None = None  # why the worker exited cleanly with work remaining
    retire_by: float | None = None  # an actor beyond `actors.count` is killed if still alive then

    @property
    def name(self) -> str:
        return f"{self.role}-{self.rank}"

    @property
    def is_retiring(self) -> bool:
        return self.retire_by is not None

    @property
    def is_unschedulable(self) -> bool:
        return self.notice is not None and self.notice.kind == NoticeKind.UNSCHEDULABLE

    @property
    def termination(self) -> Notice | None:
        """The backend's notice that it has ended the current attempt."""
        return self.notice if self.notice and self.notice.is_termination else None

    @property
    def is_held_by_backend(self) -> bool:
        """Launched, but not yet started or not visible, so no heartbeat is expected."""
        return self.state == WorkerState.RUNNING and bool(self.notice) and not self.termination

    def public(self) -> WorkerStatus:
        is_seen = self.notice and self.notice.kind != NoticeKind.UNKNOWN
        return WorkerStatus(
            role=self.role,
            index=self.rank,
            state=WorkerState.PENDING if self.is_held_by_backend and is_seen else self.state,
            restarts=self.restarts,
            pid=self.pid,
            pod=self.pod,
            waiting_for=self.waiting_for,
        )


class Teardown(BaseModel):
    """The state that a stopping run enters once its workers and Redis keys are gone."""

    state: State
    reason: Reason
    message: str
    kill_at: float  # workers that are still alive then are killed


class SweepRef(BaseModel):
    """The sweep that an experiment belongs to."""

    id: str
    max_concurrent: int


class Record(BaseModel):
    # What users asked for. Routes write these.
    id: str = Field(default_factory=new_id)
    spec: ExperimentSpec
    submitted_spec: dict[str, Any] | None = None
    sweep: SweepRef | None = None
    requested_action: RequestedAction | None = None
    owner: str = ADMIN  # the name of the token that submitted it
    command: ProcessRef | None = None  # that runs it; None: the data folder's controller
    limit_met: StopLimit | None = None  # if set, the run only rebuilds its policies
    why_pruned: str | None = None  # set if the request to cancel is a search's

    # The run's status. The transition function writes these.
    state: State = State.QUEUED
    reason: Reason | None = Reason.SUBMITTED
    message: str | None = "Waits to start."
    progress: Progress = Field(default_factory=Progress)
    summary: Summary | None = None
    measurements: dict[str, float] = {}  # the latest value of each training curve
    environment: EnvironmentSpec | None = None
    memory: MemoryEstimate | None = None
    is_probed: bool = False
    workers: list[WorkerRecord] = []
    attempts: dict[str, int] = {}  # the last attempt number of each worker, over all resumes
    retired_restarts: int = 0  # of the actors that scaling has removed since the admission
    gpus: list[str] = []  # assigned at admission
    replicas: int = 1  # of the learner, set at admission
    why_no_gpu: str | None = None  # once set, `auto` stays on the CPU until the next admission
    device: LearnerDevice | None = None
    reports_cursor: str = START_OF_REPORTS
    redis_losses: int = 0  # times in a row that Redis lost the run before it got to train
    blocked_since: float | None = None  # while a worker waits for Redis, a disk or the artifacts
    blocked_warned_at: float | None = None
    controller_error: str | None = None  # an exception in the controller, which fails the run
    teardown: Teardown | None = None
    queued_at: datetime = Field(default_factory=now)

    # The store's bookkeeping.
    created_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now)
    version: int = 0
    curves_revision: int = 0  # how many saves have deleted curve points

    @property
    def is_past_probe(self) -> bool:
        """Whether the run's actors, learners and evaluator have been created."""
        return len(self.workers) > 1

    @property
    def is_pruned(self) -> bool:
        return self.state == State.CANCELLED and self.reason == Reason.PRUNED

    @property
    def has_result(self) -> bool:
        """The estimate for a policy that has left its data is worthless."""
        has_left = self.summary and self.summary.verdict == Verdict.LEFT_THE_DATA
        return self.state == State.SUCCEEDED and not has_left

    def final_score(self, metric: str) -> float | None:
        """The best policy's score on fresh episodes, if the run has a result."""
        run = self.progress
        if not self.has_result:
            return None
        if metric.startswith(INFO_PREFIX):
            return run.final_info.get(metric.removeprefix(INFO_PREFIX))
        return run.final_success_rate if metric == "success" else run.final_return

    def resubmission(self) -> dict[str, Any]:
        """The spec as submitted, with the very datasets and initial weights that this run took."""
        document = self.submitted_spec or self.spec.model_dump(mode="json", exclude={"name"})
        for path, id_ in references_of(self.spec).items():
            document = with_value(document, path, id_)
        if source := self.spec.initial_weights:
            document = document | {"initial_weights": source.model_dump(exclude_none=True)}
        return document

    def editable_copy(self) -> Self:
        """A deep copy, but for the workers' notices and failures, which are never edited."""
        copy = self.model_copy(update={"workers": []}).model_copy(deep=True)
        copy.workers = [worker.model_copy() for worker in self.workers]
        return copy

    def request(self, action: RequestedAction) -> bool:
        """Records a suspend, cancel or delete, unless it does not apply. True if that is news."""
        if action == RequestedAction.SUSPEND:
            applies = self.state in UNDER_WAY and self.requested_action != RequestedAction.CANCEL
        else:
            applies = action == RequestedAction.DELETE or self.state not in ENDED
        if not applies or self.requested_action == action:
            return False
        self.requested_action = action
        return True

    def prune(self, why: str) -> None:
        """Asks to cancel a run that trains. One that is stopping or finishing is left to do so."""
        is_training = self.state == State.RUNNING and self.reason != Reason.FINISHING
        if is_training and not self.requested_action:
            self.requested_action, self.why_pruned = RequestedAction.CANCEL, why

    def clear_final_scores(self) -> None:
        self.progress.final_return = self.progress.final_success_rate = None
        self.progress.final_info, self.summary = {}, None

    def worker_id(self, worker: WorkerRecord) -> WorkerId:
        return WorkerId(self.id, worker.role, worker.rank, worker.attempt)

    def public(self) -> Experiment:
        workers = [worker.public() for worker in self.workers]
        derived = {"name": self.spec.name, "sweep": self.sweep and self.sweep.id}
        return Experiment.model_validate(dict(self, **derived, workers=workers))


@dataclass
class History:
    """New events and curve points, which are stored in one transaction with their record."""

    events: list[Event] = field(default_factory=list)
    measurements: list[CurvePoint] = field(default_factory=list)
    scores: list[CurvePoint] = field(default_factory=list)  # one for each evaluated position
