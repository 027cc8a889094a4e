"""The options that agents with critics share."""

from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field

from replayforge.api_schema.actions import ActionKind
from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size, with_target
from replayforge.api_schema.base import Bounds, Positive, PositiveCount, PositiveFraction
from replayforge.api_schema.network import NetworkSpec, Widths
from replayforge.api_schema.search_space import Space, log_range

Samples = Annotated[int, Bounds(ge=1, le=256)]


class CriticOptions(AgentOptions):
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("continuous",)
    default_batch_size = 256
    default_env_steps_per_update = 1

    max_gradient_norm: Positive | None = None
    tau: PositiveFraction = Field(
        0.005,
        description="The Polyak averaging coefficient: how far target networks move towards the "
        "online networks at each target update.",
    )

    def search_space(self) -> Space:
        return super().search_space() | {"agent.tau": log_range(0.002, 0.05)}


class ActorCriticOptions(CriticOptions):
    critic_loss_weight: ClassVar[float] = 1.0  # 2 if the paper's squared error lacks the 1/2

    policy_learning_rate: Positive | None = Field(
        None, description="The policy's learning rate. Default: `learning_rate`."
    )
    policy_hidden: Widths | None = Field(
        None, description="The policy's hidden layers, where they differ from `network.hidden`."
    )
    policy_every_updates: PositiveCount = Field(
        1,
        description="The policy delay: the policy and the target networks are updated once in this "
        "many critic updates.",
    )
    critic_count: Annotated[int, Bounds(ge=1, le=32)] = Field(
        2, description="The number of critics. Targets take the lowest of their values."
    )

    @property
    def policy_network(self) -> NetworkSpec:
        hidden = self.policy_hidden
        return self.network if hidden is None else self.network.replace(hidden=hidden)

    def check_network(self) -> None:
        super().check_network()
        self.network.check_widths(self.policy_network.hidden, "agent.policy_hidden")

    def policy(self, parts: Parts, features: int, outputs: int) -> Size:
        return replace(parts, network=self.policy_network).head(features, outputs)

    def networks(self, parts: Parts) -> Networks:
        """A stochastic policy and the critics. The torso is counted with the critics."""
        torso = self.torso(parts)
        outputs = parts.actions + parts.environment.actions.amounts  # an amount has two
        policy = self.policy(parts, torso.outputs, outputs).in_policy()
        critics = torso + self.critics(parts, torso.outputs)
        return {"policy": policy} | with_target("critics", critics.repeated(self.critic_passes))

    def torso(self, parts: Parts) -> Size:
        return parts.torso()

    def critics(self, parts: Parts, features: int) -> Size:
        return parts.critics(features, self.critic_count)

    @property
    def critic_passes(self) -> int:
        """How many times the critic loss passes each step through the torso and the critics."""
        return 1
