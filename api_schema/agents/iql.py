"""Implicit Q-learning."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge.api_schema.agents.continuous import ActorCriticOptions
from replayforge.api_schema.agents.shifts import ShiftOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size
from replayforge.api_schema.base import Bounds, Fraction, NonNegative, Positive, PositiveFraction
from replayforge.api_schema.search_space import Dimension, Space, log_range


class IqlOptions(ActorCriticOptions, ShiftOptions):
    """Implicit Q-learning: copies a dataset's better actions, of any kind, and values no others."""

    algorithm = "iql:ImplicitQLearning"
    action_kinds = ("continuous", "mixed", "multi_discrete", "discrete")

    type: Literal["iql"]
    learning_rate: Positive = 2e-3
    tau: PositiveFraction = 0.02
    expectile: Annotated[float, Bounds(ge=0.5, lt=1)] = Field(
        0.7,
        description="The expectile of the logged actions' Q values that the state value fits. 0.5 "
        "values the logged behaviour, and nearer 1 values its best actions.",
    )
    inverse_temperature: NonNegative = Field(
        2.0,
        description="The policy copies each logged action with the weight exp(this x advantage). "
        "0 is behavioral cloning, and higher keeps to the best actions.",
    )
    normalize_advantages: bool = Field(
        True,
        description="Divide advantages by their running mean absolute value, so that one "
        "`inverse_temperature` suits any rewards. If false they are in scaled reward.",
    )
    max_weight: Annotated[float, Bounds(ge=1, le=1e6)] = Field(
        100.0, description="Clips the weight of a logged action."
    )
    epsilon: Fraction = Field(
        0.1, description="Online, the probability of a random option, for each choice apart."
    )
    exploration_noise: NonNegative = Field(
        0.1,
        description="Online, the standard deviation of the Gaussian noise on amounts scaled to "
        "[-1, 1].",
    )
    action_masks: bool = Field(
        True, description="Choose only legal actions, if the environment gives an action mask."
    )

    def networks(self, parts: Parts) -> Networks:
        features = parts.torso().outputs
        networks = super().networks(parts) | {
            "policy": self.policy(parts, features, parts.actions).in_policy(),
            "value": parts.head(features, 1).in_policy(),
        }
        return networks | ({"advantage_size": Size(weights=1)} if self.normalize_advantages else {})

    def search_space(self) -> Space:
        return super().search_space() | {
            "agent.expectile": Dimension(low=0.5, high=0.95, integer=False),
            "agent.inverse_temperature": log_range(0.5, 10.0),
        }
