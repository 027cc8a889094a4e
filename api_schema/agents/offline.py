"""Learners that are made for a fixed dataset."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.continuous import Samples
from replayforge.api_schema.agents.sac import SoftOptions
from replayforge.api_schema.agents.sizes import SCALAR, Networks, Parts, Size
from replayforge.api_schema.base import Bounds, Count, Positive, Real
from replayforge.api_schema.environment import EnvironmentSpec

CONSERVATISM_RANGE = (1e-6, 1e6)


class CqlOptions(SoftOptions):
    """Conservative Q-learning: soft actor-critic that distrusts actions which the data lacks."""

    algorithm = "cql:ConservativeQLearning"

    type: Literal["cql"]
    policy_learning_rate: Positive | None = Field(3e-4, description="The policy's step size.")
    entropy_in_target: bool = False
    conservatism: Annotated[float, Bounds(ge=CONSERVATISM_RANGE[0], le=CONSERVATISM_RANGE[1])] = (
        Field(5.0, description="The weight of the gap between all actions' values and the data's.")
    )
    gap_budget: Real | None = Field(
        None, description="If set, the weight is learnt: it grows while the gap is above this."
    )
    conservatism_learning_rate: Positive = Field(3e-4, description="For that weight's log.")
    action_samples: Samples = Field(
        10, description="The gap is estimated from this many policy actions, and as many uniform."
    )
    inverse_temperature: Positive = Field(1.0, description="Higher makes its soft maximum harder.")
    cloning_updates: Count = Field(0, description="The policy clones the data for this long.")

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.gap_budget is None:
            self.require_defaults(["conservatism_learning_rate"], "without gap_budget")
        return self

    def networks(self, parts: Parts) -> Networks:
        learnt = {} if self.gap_budget is None else {"conservatism": SCALAR}
        return super().networks(parts) | learnt

    def critics(self, parts: Parts, features: int) -> Size:
        drawn = 2 * self.action_samples
        widest = drawn * max([parts.actions, *self.network.hidden])
        return super().critics(parts, features).repeated(1 + drawn) + Size(widest=widest)


class BcOptions(AgentOptions):
    """Behavioral cloning: copies a dataset's actions, discrete or continuous, without rewards."""

    algorithm = "bc:BehavioralCloning"
    action_kinds = ("discrete", "continuous")
    default_batch_size = 256
    default_env_steps_per_update = 1
    uses_rewards = False
    needs_data = ("offline",)

    type: Literal["bc"]
    gamma: Annotated[float, Bounds(ge=0, le=1)] = 0.0
    loss: Literal["likelihood", "squared"] | None = Field(
        None, description="Default: likelihood for discrete actions, and squared for continuous."
    )
    action_masks: bool = Field(True, description="Obey the environment's action mask, if any.")

    def check_environment(self, environment: EnvironmentSpec) -> None:
        if environment.actions.kind == "discrete" and self.loss == "squared":
            raise ValueError("agent.loss cannot be squared with discrete actions; use likelihood")

    def with_environment_defaults(self, environment: EnvironmentSpec) -> Self:
        default = "likelihood" if environment.actions.kind == "discrete" else "squared"
        return self.replace(loss=self.loss or default)

    def networks(self, parts: Parts) -> Networks:
        torso = parts.torso()
        has_spread = self.loss == "likelihood" and parts.environment.actions.kind != "discrete"
        head = parts.head(torso.outputs, (1 + has_spread) * parts.actions)
        return {"policy": torso + head.in_policy()}
