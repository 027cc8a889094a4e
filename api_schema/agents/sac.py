"""Soft actor-critic."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge._api_schema.agents.base import AgentOptions
from replayforge._api_schema.base import Bounds, Positive, Real, conflict
from replayforge._api_schema.environment import Environment


class SacOptions(AgentOptions):
    """Soft actor-critic with twin critics and a learned temperature, for continuous actions."""

    algorithm = "sac:SoftActorCritic"
    action_kinds = ("continuous",)
    default_batch_size = 256
    default_env_steps_per_update = 1

    type: Literal["sac"]
    loss: Literal["huber", "squared"] = Field("squared", description="The critics' loss.")
    max_gradient_norm: Positive | None = None
    tau: Annotated[float, Bounds(gt=0, le=1)] = Field(
        0.005, description="How far the target critics move towards the critics at each update."
    )
    temperature: Positive = Field(1.0, description="The initial weight of the entropy bonus.")
    learn_temperature: bool = Field(True, description="Steer the entropy to `target_entropy`.")
    target_entropy: Real | None = Field(
        None, description="For actions scaled to [-1, 1]. Default: minus their dimension."
    )

    @model_validator(mode="after")
    def _check_entropy(self) -> Self:
        if self.target_entropy is not None and not self.learn_temperature:
            raise conflict("target_entropy", "has no effect while learn_temperature is false")
        return self

    def fit(self, environment: Environment) -> None:
        if self.learn_temperature and self.target_entropy is None:
            self.target_entropy = -float(environment.actions.size)
