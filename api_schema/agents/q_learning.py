"""DQN, and the presets that switch on parts of it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge._api_schema.agents.base import AgentOptions, NStep
from replayforge._api_schema.agents.categorical import CategoricalSpec
from replayforge._api_schema.base import (
    Bounds,
    Fraction,
    Positive,
    PositiveCount,
    Schedule,
    conflict,
    derived,
)
from replayforge._api_schema.environment import Environment

_EXPLORING_SHARE = 0.2
_DOUBLE = "Let the online network choose the action that the target network values."
_DUELING = "Split action values into a state value and advantages."
_NOISY = "Explore through learned noise in the head's last two layers."
_DISTRIBUTION = "Learn the distribution of returns. Null learns their mean."


class EpsilonSchedule(Schedule):
    """The chance of a random legal action. By default it falls over a fifth of the run."""

    start: Fraction = Field(1.0, description="At the run's first step.")
    end: Fraction = Field(0.05, description="From `over_env_steps` on.")


class QOptions(AgentOptions):
    algorithm = "q_learning:QLearning"
    action_kinds = ("discrete",)
    default_batch_size = 64
    default_env_steps_per_update = 2

    learning_rate: Positive = Field(5e-4, description="The optimizer's step size.")
    double: bool = Field(False, description=_DOUBLE)
    dueling: bool = Field(False, description=_DUELING)
    noisy: bool = Field(False, description=_NOISY)
    noisy_sigma: Positive = Field(0.5, description="The initial noise scale of noisy layers.")
    distribution: CategoricalSpec | None = Field(None, description=_DISTRIBUTION)
    loss: Literal["huber", "squared"] | None = derived(
        None,
        "On the TD error. Default: huber; null with a distribution, which has its own.",
    )
    epsilon: EpsilonSchedule = Field(
        default_factory=EpsilonSchedule, description="Default: 1 falling to 0.05; 0 if noisy."
    )
    action_masks: bool = Field(True, description="Obey the environment's action mask, if any.")
    target_every_updates: PositiveCount = Field(
        100, description="How often the target network moves."
    )
    tau: Annotated[float, Bounds(gt=0, le=1)] = Field(
        1.0, description="How far it moves towards the online network; 1 is a copy."
    )

    @model_validator(mode="after")
    def _check_loss(self) -> Self:
        if self.distribution and self.loss:
            raise conflict("loss", "a categorical agent learns by cross-entropy; leave this out")
        if not self.distribution:
            self.loss = self.loss or "huber"
        return self

    @property
    def uses_action_masks(self) -> bool:
        return self.action_masks

    def resolve(self, horizon_env_steps: int) -> None:
        if self.noisy:
            self.fill(epsilon=EpsilonSchedule(start=0.0, end=0.0))
        self.epsilon.fill(over_env_steps=max(1, round(_EXPLORING_SHARE * horizon_env_steps)))

    def fit(self, environment: Environment) -> None:
        if self.distribution:
            self.distribution.fit(environment.rewards, self.gamma)


class DqnOptions(QOptions):
    """Plain deep Q-learning. Each part of Rainbow is an option."""

    type: Literal["dqn"]


class C51Options(QOptions):
    """DQN that learns a histogram of returns instead of their mean."""

    type: Literal["c51"]
    distribution: CategoricalSpec | None = Field(
        default_factory=CategoricalSpec, description=_DISTRIBUTION
    )


class RainbowOptions(QOptions):
    """C51 with double, dueling, noisy, 3-step and prioritized learning. The first choice."""

    default_priority_exponent = 0.5

    type: Literal["rainbow"]
    n_step: NStep = Field(3, description="Rewards summed before the target bootstraps.")
    double: bool = Field(True, description=_DOUBLE)
    dueling: bool = Field(True, description=_DUELING)
    noisy: bool = Field(True, description=_NOISY)
    distribution: CategoricalSpec | None = Field(
        default_factory=CategoricalSpec, description=_DISTRIBUTION
    )
