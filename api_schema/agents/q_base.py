"""Options that every learner of discrete action values has."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.auxiliary import AuxiliaryOptions
from replayforge.api_schema.agents.base import Horizon
from replayforge.api_schema.agents.sizes import Networks, Parts, Size, with_target
from replayforge.api_schema.base import (
    Bounds,
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
    Schedule,
    SpecModel,
    conflict,
    derived,
)

_EXPLORING_SHARE = 0.2


class EpsilonSchedule(Schedule):
    """The chance of a random legal action. By default it falls over a fifth of the run."""

    start: Fraction = Field(1.0, description="At the run's first step.")
    end: Fraction = Field(0.05, description="From `over_env_steps` on.")


class EpsilonLadder(SpecModel):
    """Environment i of n, over all actors, keeps base ^ (1 + exponent x i / (n - 1))."""

    base: Annotated[float, Bounds(gt=0, le=1)] = Field(0.4, description="The first one's epsilon.")
    exponent: NonNegative = Field(7.0, description="How fast it falls from there.")


class QLearnerOptions(AuxiliaryOptions):
    action_kinds = ("discrete",)
    default_batch_size = 64
    default_env_steps_per_update = 2
    explores_by_itself: ClassVar[bool] = False

    learning_rate: Positive = 2e-3
    dueling: bool = Field(False, description="Split action values into a value and advantages.")
    noisy: bool = Field(False, description="Explore through learned noise in the last two layers.")
    noisy_sigma: Positive = Field(0.5, description="The initial noise scale of noisy layers.")
    loss: Literal["huber", "squared"] | None = derived(
        None, "On the TD error. Default: squared, since huber underrates rare large errors."
    )
    epsilon: EpsilonSchedule | None = derived(
        None, "Default: 1 falling to 0.05; 0 if the agent explores otherwise; null with a ladder."
    )
    epsilon_ladder: EpsilonLadder | None = Field(
        None, description="A fixed epsilon for each environment, in place of `epsilon`."
    )
    action_masks: bool = Field(True, description="Obey the environment's action mask, if any.")
    target_every_updates: PositiveCount = Field(100, description="How often the target moves.")
    tau: Annotated[float, Bounds(gt=0, le=1)] = Field(
        1.0, description="How far it moves towards the online network; 1 is a copy."
    )

    @model_validator(mode="after")
    def _check_epsilon(self) -> Self:
        if self.epsilon:
            self.fill(epsilon_ladder=None)
        if self.epsilon and self.epsilon_ladder:
            raise conflict("epsilon", "cannot be set together with epsilon_ladder")
        return self

    @property
    def default_loss(self) -> Literal["huber", "squared"] | None:
        return "squared"

    def resolve(self, horizon: Horizon) -> None:
        self.loss = self.loss or self.default_loss
        if not self.epsilon and not self.epsilon_ladder:
            greedy = self.noisy or self.explores_by_itself
            self.epsilon = EpsilonSchedule(start=0.0, end=0.0) if greedy else EpsilonSchedule()
        if self.epsilon:
            self.epsilon.fill(over_env_steps=max(1, round(_EXPLORING_SHARE * horizon.env_steps)))

    def networks(self, parts: Parts) -> Networks:
        torso = parts.torso()
        q = with_target("q", torso + self.q_head(parts, torso.outputs))
        return q | self.auxiliary_networks(parts, torso.outputs)

    def q_head(self, parts: Parts, features: int, width: int = 1) -> Size:
        """`width`: its outputs for each action."""
        return parts.head(features, (parts.actions + self.dueling) * width, self.noisy).in_policy()
