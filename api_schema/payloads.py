"""The requests and replies of the routes, other than the spec and the status."""

from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from replayforge.api_schema.actions import ActionKind
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Position

Item = TypeVar("Item")
CheckpointKind = Literal["policy", "best_checkpoint", "checkpoint"]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = Field(None, description="Pass as `cursor`. Null on the last page.")


class DryRun(BaseModel):
    """The result of a dry run: the experiment's name and spec as they would be stored."""

    name: str
    spec: ExperimentSpec = Field(description="The spec, with every default resolved.")


class Checkpoint(Position):
    kind: CheckpointKind = Field(
        description="A policy can be downloaded. A run resumes from its newest checkpoint, and "
        "another run can start from the best checkpoint."
    )
    name: str = Field(examples=["best", "latest"])
    mean_return: float | None = Field(None, description="The mean return, if it was evaluated.")
    score: float | None = Field(
        None, description="The run's `evaluation.metric` in that evaluation."
    )


class Support(BaseModel):
    actions: list[ActionKind]
    features: list[str] = Field(
        description="The features that work with the agent, in any combination.",
        examples=[["recurrence", "images"]],
    )
    unsupported: dict[str, str] = Field(description="Why each other feature is refused.")


class AgentType(BaseModel):
    type: str = Field(description="Later versions may add types.", examples=["rainbow"])
    summary: str
    options: dict[str, Any] = Field(description="The JSON Schema of the spec's `agent`.")
    defaults: dict[str, Any] = Field(
        description="The defaults, as resolved for a run of 100,000 steps."
    )
    supports: Support
