"""Soft actor-critic, and DrQ, which is a preset of it."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.continuous import ActorCriticOptions, Samples, Tau
from replayforge.api_schema.agents.sizes import SCALAR, Networks, Parts, Size, with_target
from replayforge.api_schema.base import Bounds, Positive, PositiveCount, Real, SpecModel
from replayforge.api_schema.environment import EnvironmentSpec

Copies = Annotated[int, Bounds(ge=1, le=8)]
TemperatureLoss = Literal["log", "linear"]


class ShiftSpec(SpecModel):
    """Training sees each image moved at random, with its edge repeated. Acting does not."""

    pixels: Annotated[int, Bounds(ge=0, le=64)] = Field(4, description="The largest move.")
    target_copies: Copies = Field(2, description="Shifted copies that a target is the mean of.")
    critic_copies: Copies = Field(2, description="Shifted copies that are fitted to it.")


class EntropyFreeSpec(SpecModel):
    """A second pair of critics, which learns the policy's plain return and steers nothing."""

    samples: Samples = Field(
        1, description="Actions of the policy that `state_value` is the mean over."
    )


class SoftOptions(ActorCriticOptions):
    loss: Literal["huber", "squared"] = Field("squared", description="The critics' loss.")
    temperature: Positive = Field(1.0, description="The initial weight of the entropy bonus.")
    learn_temperature: bool = Field(True, description="Steer the entropy to `target_entropy`.")
    target_entropy: Real | None = Field(
        None, description="For actions scaled to [-1, 1]. Default: minus their dimension."
    )
    temperature_loss: TemperatureLoss = Field(
        "log", description="What multiplies the entropy's surplus: the temperature's log, or it."
    )
    entropy_in_target: bool = Field(True, description="The critics count the entropy bonus.")
    entropy_free_critics: EntropyFreeSpec | None = Field(
        None, description="`{}` makes `state_value` the return without the entropy bonus."
    )
    shift: ShiftSpec | None = Field(None, description="`{}` augments images by random shifts.")

    @model_validator(mode="after")
    def _check_entropy(self) -> Self:
        if not self.learn_temperature:
            unused = ("target_entropy", "temperature_loss")
            self.require_defaults(unused, "while learn_temperature is false")
        return self

    def check_environment(self, environment: EnvironmentSpec) -> None:
        if self.shift and not any(leaf.kind == "image" for leaf in environment.observations):
            raise ValueError("agent.shift moves images, but the observation has none; use sac")

    def with_environment_defaults(self, environment: EnvironmentSpec) -> Self:
        if self.learn_temperature and self.target_entropy is None:
            return self.replace(target_entropy=-float(environment.actions.size))
        return self

    def networks(self, parts: Parts) -> Networks:
        networks = super().networks(parts)
        if self.learn_temperature:
            networks["temperature"] = SCALAR
        if self.entropy_free_critics:
            plain = parts.twin_critics(parts.torso().outputs)
            networks |= with_target("plain_critics", plain.in_policy())
        return networks

    def critics(self, parts: Parts, features: int) -> Size:
        return parts.twin_critics(features).in_policy(not self.entropy_free_critics)

    @property
    def critic_passes(self) -> int:
        return self.shift.critic_copies if self.shift else 1


class SacOptions(SoftOptions):
    """Soft actor-critic with twin critics and a learned temperature, for continuous actions."""

    algorithm = "sac:SoftActorCritic"

    type: Literal["sac"]


class DrqOptions(SoftOptions):
    """Soft actor-critic from pixels, regularised by random shifts."""

    algorithm = "sac:SoftActorCritic"
    critic_loss_weight = 2.0
    default_batch_size = 128
    default_frame_stack = 3
    default_network: ClassVar[dict[str, Any]] = {"image_encoder": "drq"}

    type: Literal["drq"]
    tau: Tau = 0.01
    policy_every_updates: PositiveCount = 2
    temperature: Positive = 0.1
    temperature_loss: TemperatureLoss = "linear"
    shift: ShiftSpec | None = ShiftSpec()
