"""All that the controller remembers about an experiment."""

import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import (
    Experiment,
    LearnerDevice,
    MemoryEstimate,
    Progress,
    Role,
    State,
    WorkerStatus,
)
from replayforge.protocol.control import START_OF_REPORTS
from replayforge.protocol.messages import Failed, StopLimit, WorkerId
from replayforge.service.host.processes import ProcessRef

ACTIVE = (State.STARTING, State.RUNNING, State.STOPPING)  # holds workers, and keys in Redis
UNDER_WAY = (State.QUEUED, *ACTIVE)
ENDED = (State.SUCCEEDED, State.FAILED, State.CANCELLED)


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    return secrets.token_hex(6)


class RequestedAction(StrEnum):
    """What a user asked for and the reconciler has yet to bring about."""

    SUSPEND = "suspend"
    RESTART = "restart"  # resumed before a suspend was through
    CANCEL = "cancel"
    DELETE = "delete"


class Notice(BaseModel):
    """What a backend has to say about a worker."""

    kind: Literal[
        "delay",  # it has not started, and the start deadline runs
        "shortage",  # the same, for want of a machine
        "queue",  # it has not started, and may wait for as long as it takes
        "refusal",  # it can never start
        "loss",  # it is ending through no fault of its own
        "fault",  # it was ended for what it did
        "unknown",  # the backend cannot see it
    ]
    reason: str
    message: str

    @property
    def is_setback(self) -> bool:
        return self.kind in ("loss", "fault")


class WorkerRecord(BaseModel):
    role: Role
    rank: int
    attempt: int = 0  # 0 until its first launch since the run was admitted
    state: Literal["pending", "running", "succeeded", "failed", "stopped"] = "pending"
    restarts: int = 0
    recent_deaths: int = 0  # against its budget
    recent_restarts: int = 0  # those too that were not its fault; they set the backoff
    recent_evictions: int = 0  # blameless ends since the run last got further
    furthest_progress: int = 0  # of the run, at any of those ends
    launch_at: float = 0.0  # when a pending worker is due, or a running one was launched
    pid: int | None = None
    pod: str | None = None
    has_run: bool = False
    notice: Notice | None = None
    setback: Notice | None = None  # the notice with which its last attempt ended
    delayed_since: float | None = None
    failed_at: float = 0.0
    waiting_for: str | None = None
    failure: Failed | None = None
    farewell: str | None = None  # why it left in good order, with work remaining

    @property
    def name(self) -> str:
        return f"{self.role}-{self.rank}"

    @property
    def lacks_a_node(self) -> bool:
        return self.notice is not None and self.notice.kind == "shortage"

    @property
    def is_held(self) -> bool:
        """By the backend, and so not expected to be heard from."""
        return self.state == "running" and self.notice is not None and not self.notice.is_setback

    def public(self) -> WorkerStatus:
        is_waiting = self.is_held and self.notice and self.notice.kind != "unknown"
        state = "pending" if is_waiting else self.state
        return WorkerStatus(index=self.rank, **self.model_dump() | {"state": state})


class Ending(BaseModel):
    """Where a run goes once its workers and keys are gone."""

    state: State
    reason: str
    message: str
    kill_at: float


class Membership(BaseModel):
    """Of a sweep."""

    id: str
    max_concurrent: int


class Record(BaseModel):
    id: str = Field(default_factory=new_id)
    spec: ExperimentSpec
    sweep: Membership | None = None
    state: State = State.QUEUED
    reason: str | None = "submitted"
    message: str | None = "Waits to start."
    wish: RequestedAction | None = None
    owner: ProcessRef | None = None  # a command that runs it itself; None: the folder's controller
    progress: Progress = Field(default_factory=Progress)
    measurements: dict[str, float] = {}  # the latest of each training curve
    environment: EnvironmentSpec | None = None
    memory: MemoryEstimate | None = None
    is_probed: bool = False
    workers: list[WorkerRecord] = []
    attempts: dict[str, int] = {}  # the last one of each worker name, over all resumes
    gpus: list[str] = []  # as admitted, like `replicas`
    replicas: int = 1
    why_no_gpu: str | None = None  # once set, `auto` stays on the CPU until the next admission
    device: LearnerDevice | None = None
    reports_cursor: str = START_OF_REPORTS
    redis_losses: int = 0  # in a row, without getting to run
    hindered_since: float | None = None  # by a full Redis or disk
    hindrance_noted_at: float | None = None
    fault: str | None = None  # an error of the controller's own, which fails the run
    limit_met: StopLimit | None = None  # if set, it runs only to rebuild its policies
    ending: Ending | None = None
    created_at: datetime = Field(default_factory=now)
    queued_at: datetime = Field(default_factory=now)
    updated_at: datetime = Field(default_factory=now)
    version: int = 0

    def worker_id(self, worker: WorkerRecord) -> WorkerId:
        return WorkerId(self.id, worker.role, worker.rank, worker.attempt)

    def public(self) -> Experiment:
        workers = [worker.public() for worker in self.workers]
        derived = {"name": self.spec.name, "sweep": self.sweep and self.sweep.id}
        return Experiment.model_validate(dict(self, **derived, workers=workers))
