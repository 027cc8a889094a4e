"""The messages between the controller and its workers."""

from enum import IntEnum
from operator import not_
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, JsonValue, TypeAdapter

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, LearnerDevice, MemoryEstimate, Position, Role

StopLimit = Literal["env_steps", "updates", "seconds", "mean_return"]
BlockedBy = Literal["redis_full", "disk_full", "artifacts_unavailable"]
Activity = Literal["starting", "working", "environment_slow", "unwatched"] | BlockedBy
COMPILE_STALL_FACTOR = 10  # compiling or saving may take this many times `stall_seconds`
SLOW_SECONDS = 5  # a worker or environment that is silent for this long is shown as slow
_MAX_OUTSIDE_SHARE = 0.2
_MIN_EFFECTIVE_STEPS = 10


class ExitCode(IntEnum):
    FINISHED = 0  # its part of the run is done
    CRASHED = 1  # another attempt may succeed
    UNRECOVERABLE = 65  # another attempt would fail in the same way
    INTERRUPTED = 75  # told to stop, replaced, or left without a controller; work remains


class WorkerId(NamedTuple):
    """One attempt of one worker. Attempts count from 1 and are never reused."""

    experiment_id: str
    role: Role
    rank: int
    attempt: int

    @property
    def name(self) -> str:
        return f"{self.role}-{self.rank}"

    def arguments(self, rank: str | None = None) -> list[str]:
        """The worker's arguments to `python`. `-P` keeps the working folder off `sys.path`."""
        words = (self.experiment_id, self.role, rank or self.rank, self.attempt)
        return ["-P", "-m", "replayforge.workers", *map(str, words)]


class Assignment(BaseModel):
    """What the controller gives the workers of a role to start from."""

    spec: ExperimentSpec
    environment: EnvironmentSpec | None = None  # None for the probe alone
    stall_seconds: float | None = None  # how long one call of an environment may take
    machine_bytes: int | None = None  # the probe builds no network that needs more


class Counters(Position):
    """The counters that a checkpoint carries over to a resumed run."""

    episodes: int = 0
    rows: int = 0  # ever added to replay, and so the id of the next row
    has_seen_masks: int = Field(0, exclude_if=not_)  # 1 once a step from outside has had a mask


class Heartbeat(BaseModel):
    """A worker's latest heartbeat. Its assignment counts as the first."""

    activity: Activity
    age_seconds: float


class RunState(Counters):
    """The live counters of a run."""

    actor_count: int = 0  # now, and so ahead of a worker's spec; 0 until the controller sets it
    replay_size: int = 0
    return_sum: float = 0.0  # over the episodes that ended since the run was opened
    actors_waited_seconds: float = 0.0  # for the learner, over all actors since then
    policy_steps: int = 0  # collected since then by actors that held weights
    policy_age_sum: float = 0.0  # over those steps: the weights' age in seconds as they arrived
    policy_version: str = ""  # empty until the learner is ready
    snapshots_saved: int = 0
    stop: StopLimit | None = None  # the first limit that was met
    finished: set[str] = Field(default_factory=set)  # workers that have done their part
    waiting: dict[str, str] = Field(default_factory=dict)  # worker to what it waits for
    heartbeats: dict[str, Heartbeat] = Field(default_factory=dict)  # by worker
    server: str = ""  # the `run_id` of the Redis process in which the run was opened
    has_controller: bool = True


class Estimate(BaseModel):
    """What goes with a return that was estimated from logs, and not played."""

    logged_return: float  # of the same episodes, with the same discount
    outside_share: float  # of their states, where nothing like the policy's action was logged
    effective_steps: float  # few, if the policy drifts to states that the logs hardly cover

    @property
    def has_unlogged_actions(self) -> bool:
        return self.outside_share > _MAX_OUTSIDE_SHARE

    @property
    def doubt(self) -> str | None:
        """How the policy leaves the data, if it does. The estimate is then worthless."""
        if self.has_unlogged_actions:
            return (
                f"in {self.outside_share:.0%} of held-out states, no action like its own is logged"
            )
        if self.effective_steps < _MIN_EFFECTIVE_STEPS:
            return "it leads to states where too few steps are logged"
        return None


class Score(BaseModel):
    mean_return: float
    std_return: float
    mean_length: float
    success_rate: float | None = None
    episodes: int
    info: dict[str, float] = {}  # by key of `evaluation.info`
    estimate: Estimate | None = Field(None, exclude_if=lambda estimate: estimate is None)

    def measure(self, metric: str) -> float | None:
        """The value of `evaluation.metric`, if the episodes gave one."""
        if metric.startswith(INFO_PREFIX):
            return self.info.get(metric.removeprefix(INFO_PREFIX))
        return self.mean_return if metric == "return" else self.success_rate


class Played(BaseModel):
    """One policy's or baseline's episodes in a `Comparison`."""

    score: Score
    values: list[float | None]  # each episode's `evaluation.metric`, in the order of the seeds
    position: Position | None = None  # a policy's
    action: JsonValue = None  # a constant's, in the environment's form


class Comparison(BaseModel):
    """All play the final score's seeds, and more if it is close. A baseline may lack the last."""

    best: Played
    last: Played | None = None
    random: Played | None = None
    constant: Played | None = None
    logged: Played | None = None  # the only baseline of a run with no environment
    constant_is_unbeaten: bool = False  # in any episode, by the others or by small deviations


class Probed(BaseModel):
    """The environment fits. `spec` now has the defaults that depend on it."""

    kind: Literal["probed"] = "probed"
    spec: ExperimentSpec
    environment: EnvironmentSpec
    memory: MemoryEstimate | None = None


class DeviceChosen(BaseModel):
    """Sent by each learner replica as it starts, before it waits for the others."""

    kind: Literal["device_chosen"] = "device_chosen"
    device: LearnerDevice


class MetricsReport(BaseModel):
    """A point of the training curves."""

    kind: Literal["measured"] = "measured"
    point: CurvePoint


class ScoreReport(BaseModel):
    """A snapshot's score. A restarted evaluator may report one position twice."""

    kind: Literal["scored"] = "scored"
    position: Position
    score: Score
    is_best: bool
    best: Score | None = None  # the best score before this one, in case its report was lost


class FinalScoreReport(BaseModel):
    """The best policy's score on fresh episodes."""

    kind: Literal["concluded"] = "concluded"
    position: Position
    score: Score
    comparison: Comparison | None = None  # None from a worker of an earlier release


class EventReport(BaseModel):
    """An event or a warning to show to the user."""

    kind: Literal["noted"] = "noted"
    level: Literal["info", "warning"]
    reason: str
    message: str


class Failed(BaseModel):
    """Sent just before a worker exits with an error."""

    kind: Literal["failed"] = "failed"
    worker: str
    attempt: int
    reason: str
    message: str
    retry: bool  # False if another attempt would fail in the same way


class Exited(BaseModel):
    """Sent just before a worker exits in good order with work remaining, as on SIGTERM."""

    kind: Literal["left"] = "left"
    worker: str
    attempt: int
    message: str


Report = (
    Probed
    | DeviceChosen
    | MetricsReport
    | ScoreReport
    | FinalScoreReport
    | EventReport
    | Failed
    | Exited
)
REPORTS: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="kind")])
