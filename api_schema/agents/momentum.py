"""Momentum DQN."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.q_base import QLearnerOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, with_target
from replayforge.api_schema.base import Bounds, PositiveCount, conflict
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.sections import DataSpec

_STAGES_PER_RUN = 20


class MomentumOptions(QLearnerOptions):
    """Momentum DQN: acts on a running average of past Q functions, so that their errors cancel."""

    algorithm = "momentum:Momentum"

    type: Literal["momentum_dqn"]
    target_every_updates: PositiveCount = 50
    beta: Annotated[float, Bounds(ge=0, lt=1)] | None = Field(
        None,
        description="A constant weight for the old average of Q functions. With null, the weight "
        "grows by stages: 0, 1/2, 2/3 and so on.",
    )
    stage_env_steps: PositiveCount | None = Field(
        None,
        description="Environment steps in each stage of `beta`'s schedule. Default: a 20th of the "
        "run.",
    )

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.beta is not None and self.stage_env_steps:
            raise conflict("stage_env_steps", "has no effect while beta is a constant")
        return self

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        options = super().with_run_defaults(length, data)
        if self.beta is None and self.stage_env_steps is None:
            return options.replace(stage_env_steps=max(1, length.env_steps // _STAGES_PER_RUN))
        return options

    def networks(self, parts: Parts) -> Networks:
        torso = parts.torso()
        head = self.q_head(parts, torso.outputs)
        q = with_target("q", torso + head.in_policy(False))
        return super().networks(parts) | q | with_target("h", head)
