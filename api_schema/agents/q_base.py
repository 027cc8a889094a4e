"""The options that all Q-learning agents with discrete actions share."""

from typing import Annotated, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from replayforge.api_schema.actions import ActionKind
from replayforge.api_schema.agents.auxiliary import AuxiliaryOptions
from replayforge.api_schema.agents.base import TdLoss
from replayforge.api_schema.agents.shifts import ShiftOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size, with_target
from replayforge.api_schema.base import (
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
    PositiveFraction,
    SpecModel,
    conflict,
    derived,
)
from replayforge.api_schema.schedule import RunLength, Schedule
from replayforge.api_schema.search_space import Space, log_range
from replayforge.api_schema.sections import DataSpec

_EXPLORING_SHARE = 0.2
_SquaredIfNull = BeforeValidator(
    lambda loss: "squared" if loss is None else loss, json_schema_input_type=TdLoss | None
)


class EpsilonSchedule(Schedule):
    """Epsilon-greedy exploration: the probability of a random legal action, over the run."""

    start: Fraction = Field(1.0, description="Epsilon at the run's first step.")
    end: Fraction = Field(0.05, description="Epsilon from `over_env_steps` on.")


class EpsilonLadder(SpecModel):
    """Ape-X's fixed epsilons: environment i of n uses base ^ (1 + exponent x i / (n - 1))."""

    base: PositiveFraction = Field(
        0.4, description="The largest epsilon, which the first environment uses."
    )
    exponent: NonNegative = Field(
        7.0,
        description="How fast epsilon falls across environments. The last one uses `base` ^ (1 + "
        "`exponent`).",
    )


class QLearnerOptions(AuxiliaryOptions, ShiftOptions):
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    default_batch_size = 64
    default_env_steps_per_update = 2
    explores_by_itself: ClassVar[bool] = False  # so epsilon defaults to 0

    learning_rate: Positive = 2e-3
    dueling: bool = Field(
        False,
        description="Use a dueling head, which splits action values into a state value and "
        "advantages.",
    )
    noisy: bool = Field(
        False,
        description="Explore with noisy nets: learned noise in the weights of the last two layers, "
        "or of the last one after a body of blocks.",
    )
    noisy_sigma: Positive = Field(0.5, description="The initial noise scale of noisy layers.")
    loss: Annotated[TdLoss, _SquaredIfNull] = derived(
        "squared",
        "The loss on the TD error, `huber` or `squared`. Default: `squared`, since `huber` "
        "underweights rare large errors.",
    )
    epsilon: EpsilonSchedule | None = derived(
        None,
        "The probability of a random action, for each choice apart: a constant, or a schedule. "
        "Default: 1 falling to 0.05; 0 with `noisy` or an ensemble; null with `epsilon_ladder`.",
    )
    epsilon_ladder: EpsilonLadder | None = Field(
        None,
        description="A different fixed epsilon for each environment, as in Ape-X. Takes the place "
        "of `epsilon`.",
    )
    action_masks: bool = Field(
        True, description="Choose only legal actions, if the environment gives an action mask."
    )
    target_every_updates: PositiveCount = Field(
        100, description="Updates between updates of the target networks."
    )
    tau: PositiveFraction = Field(
        1.0,
        description="How far each target update moves the target networks towards the online "
        "networks; 1 copies them.",
    )

    @model_validator(mode="after")
    def _check_epsilon(self) -> Self:
        # A preset's default ladder gives way to the user's epsilon.
        if self.epsilon and self.epsilon_ladder and "epsilon_ladder" in self.model_fields_set:
            raise conflict("epsilon", "cannot be set together with epsilon_ladder")
        return self

    @property
    def exploration(self) -> EpsilonSchedule | EpsilonLadder:
        """The one of `epsilon` and `epsilon_ladder` that is in effect."""
        if given := self.epsilon or self.epsilon_ladder:
            return given
        is_greedy = self.noisy or self.explores_by_itself
        return EpsilonSchedule(start=0.0, end=0.0) if is_greedy else EpsilonSchedule()

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        options, epsilon = super().with_run_defaults(length, data), self.exploration
        if isinstance(epsilon, EpsilonLadder):
            return options
        steps = max(1, round(_EXPLORING_SHARE * length.env_steps))
        epsilon = epsilon.with_defaults(over_env_steps=steps)
        return options.replace(epsilon=epsilon, epsilon_ladder=None)

    def networks(self, parts: Parts) -> Networks:
        torso = parts.torso()
        q = with_target("q", torso + self.q_head(parts, torso.outputs))
        return q | self.auxiliary_networks(parts, torso.outputs)

    def q_head(self, parts: Parts, features: int, width: int = 1) -> Size:
        """The size of a Q head with `width` outputs for each action."""
        return parts.head(features, (parts.actions + self.dueling) * width, self.noisy).in_policy()

    def search_space(self) -> Space:
        return super().search_space() | {"agent.target_every_updates": log_range(10, 500)}

    def exploration_space(self) -> Space:
        has_end = isinstance(epsilon := self.exploration, EpsilonSchedule) and epsilon.end
        return {"agent.epsilon.end": log_range(0.01, 0.2)} if has_end else {}
