"""What the service says about an experiment. States, roles and reasons may gain values."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, Field

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.summary import Summary
from replayforge.api_schema.tokens import ADMIN, Owner

Level = Literal["info", "warning", "error"]


class State(StrEnum):
    """Where an experiment is in its life. Later versions may add values."""

    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    SUSPENDED = "suspended"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Role(StrEnum):
    """A worker's job. Later versions may add values."""

    PROBE = "probe"
    ACTOR = "actor"
    LEARNER = "learner"
    EVALUATOR = "evaluator"


class WorkerState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


class Position(BaseModel):
    """How far a run has come, in environment steps, updates and seconds."""

    env_steps: int = 0
    updates: int = 0
    seconds: float = Field(0.0, description="Running time, without start-up or pauses.")


class CurvePoint(Position):
    values: dict[str, float] = Field(
        description="Measurements by name.", examples=[{"train_return": 212.4, "loss": 0.31}]
    )


class Progress(Position):
    episodes: int = 0
    replay_size: int = Field(0, description="Environment steps held in replay.")
    eval_return: float | None = Field(
        None,
        description="The latest evaluation's mean return. With no environment, this and the next "
        "two hold the `estimated_return`.",
    )
    best_eval_return: float | None = Field(None, description="The best policy's mean return.")
    final_return: float | None = Field(
        None, description="The best policy's mean return on fresh episodes."
    )
    final_success_rate: float | None = Field(
        None, description="The best policy's success rate on fresh episodes, if they report one."
    )
    eval_info: dict[str, float] = Field(
        {}, description="The latest evaluation's mean for each key of `evaluation.info`."
    )
    best_eval_info: dict[str, float] = Field({}, description="The same for the best policy.")
    final_info: dict[str, float] = Field(
        {}, description="The same for the best policy, on fresh episodes."
    )


class WorkerStatus(BaseModel):
    role: Role
    index: int
    state: str = Field(examples=[state.value for state in WorkerState])
    restarts: int = 0
    pid: int | None = Field(
        None, description="The process id, while the worker runs on the controller's machine."
    )
    pod: str | None = Field(
        None, description="The Pod's name, while the worker runs on Kubernetes."
    )
    waiting_for: str | None = Field(None, description="What the worker waits for, if anything.")


class MemoryEstimate(BaseModel):
    """What a run will need at its peak, once its replay is full, in bytes."""

    redis_bytes: int = Field(description="Compressed replay, priorities and published weights.")
    learner_bytes: int = Field(
        description="For each replica: TensorFlow, the networks, replay and datasets."
    )
    actor_bytes: int = Field(description="For each actor.")
    evaluator_bytes: int | None = Field(
        None, description="For the evaluator. If null, the same as `actor_bytes`."
    )
    network_bytes: int = Field(
        0, description="The part of `learner_bytes` that is for weights, batches and activations."
    )

    @property
    def for_evaluator(self) -> int:
        return self.actor_bytes if self.evaluator_bytes is None else self.evaluator_bytes


class LearnerDevice(BaseModel):
    """What the learner trains on."""

    kind: str = Field(examples=["cpu", "gpu"])
    count: int = Field(1, description="The number of devices, over all replicas.")
    name: str | None = Field(None, description="A GPU's model.", examples=["NVIDIA L4"])
    message: str | None = Field(None, description="Why `learner.gpus: auto` left a GPU unused.")


class Experiment(BaseModel):
    id: str
    name: str
    owner: Owner = ADMIN
    spec: ExperimentSpec = Field(description="The spec, with every default resolved.")
    submitted_spec: dict[str, Any] | None = Field(
        None,
        description="The spec as it was submitted; a resume does not change it. In a sweep, the "
        "base with this experiment's setting and seed. Null for an experiment of an older release.",
    )
    sweep: str | None = Field(None, description="The id of the experiment's sweep, if any.")
    state: State
    reason: str | None = Field(None, description="A code for `message`. More may be added.")
    message: str | None = Field(None, description="Why the experiment waits, ended or failed.")
    progress: Progress
    curves_revision: int = Field(
        0,
        description="Rises whenever curve points are deleted, as after a return to a checkpoint. "
        "Points and cursors from an earlier revision are out of date.",
    )
    summary: Summary | None = Field(
        None,
        description="The best and the last policy beside baselines, once training has ended. Null "
        "for an experiment that ended under an older release.",
    )
    workers: list[WorkerStatus]
    environment: EnvironmentSpec | None = Field(
        None, description="The environment's spaces, once the probe has run."
    )
    memory: MemoryEstimate | None = Field(
        None, description="The memory that the run needs, once the probe has run."
    )
    device: LearnerDevice | None = Field(
        None, description="The learner's device, once it has started."
    )
    created_at: datetime
    updated_at: datetime


class Event(BaseModel):
    time: datetime
    level: Level
    reason: str
    message: str
    by: str | None = Field(None, description="The name of the token that asked, if one did.")
