"""Twin delayed deep deterministic policy gradient."""

from typing import Literal

from pydantic import Field

from replayforge.api_schema.agents.shifts import ShiftOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size, with_target
from replayforge.api_schema.agents.td_critics import TdCriticOptions
from replayforge.api_schema.base import (
    Count,
    NonNegative,
    Positive,
    PositiveCount,
    PositiveFraction,
)
from replayforge.api_schema.search_space import Space, log_range


class Td3Options(TdCriticOptions, ShiftOptions):
    """TD3: a deterministic policy for continuous actions, with twin critics and delayed updates."""

    algorithm = "td3:Td3"
    critic_loss_weight = 2.0

    type: Literal["td3"]
    policy_every_updates: PositiveCount = 2
    exploration_noise: NonNegative = Field(
        0.1,
        description="The standard deviation of the Gaussian exploration noise, for actions scaled "
        "to [-1, 1].",
    )
    target_noise: NonNegative = Field(
        0.2,
        description="Target policy smoothing: the standard deviation of the noise added to the "
        "target policy's action.",
    )
    target_noise_clip: NonNegative = Field(
        0.5, description="Clips the target policy's smoothing noise to plus or minus this value."
    )

    def networks(self, parts: Parts) -> Networks:
        # The policy loss runs after the critic loss and uses one critic, so the policy's
        # activations reuse the memory of the second critic's.
        policy = self.policy(parts, parts.torso().outputs, parts.actions).in_policy().repeated(0)
        return super().networks(parts) | with_target("policy", policy)

    def critics(self, parts: Parts, features: int) -> Size:
        return super().critics(parts, features).in_policy()

    def exploration_space(self) -> Space:
        return {"agent.exploration_noise": log_range(0.03, 0.4)}


class Td3BcOptions(Td3Options):
    """TD3+BC: TD3 whose policy also stays near a dataset's continuous actions."""

    algorithm = "td3_bc:Td3Bc"

    type: Literal["td3_bc"]  # type: ignore[assignment]
    learning_rate: Positive = 2e-3
    tau: PositiveFraction = 0.02
    value_weight: NonNegative = Field(
        2.5,
        description="The weight (the paper's alpha) of Q, divided by its mean absolute value, "
        "beside the squared error from the logged action. 0 is behavioral cloning.",
    )
    cloning_updates: Count = Field(
        1000,
        description="The number of initial updates in which the policy only clones, while Q is "
        "still small and short-sighted.",
    )

    def networks(self, parts: Parts) -> Networks:
        return super().networks(parts) | {"value_size": Size(weights=1)}

    def search_space(self) -> Space:
        return super().search_space() | {"agent.value_weight": log_range(0.3, 10.0)}
