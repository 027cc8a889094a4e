"""DQN, and the agents that are DQN with other defaults."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.base import NStep, TdLoss
from replayforge.api_schema.agents.distributions import (
    CategoricalSpec,
    Distribution,
    QuantileSpec,
)
from replayforge.api_schema.agents.q_base import EpsilonLadder, QLearnerOptions
from replayforge.api_schema.agents.sizes import Parts, Size
from replayforge.api_schema.base import Fraction, Positive, PositiveCount, conflict, derived
from replayforge.api_schema.network import RecurrentSpec
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.sections import DataSpec
from replayforge.api_schema.sections.replay import ImportanceSchedule


class QOptions(QLearnerOptions):
    algorithm = "q_learning:Dqn"
    action_kinds = ("discrete", "multi_discrete")

    loss: TdLoss | None = derived(None, "")  # type: ignore[assignment]  # null with a distribution
    double: bool = Field(
        False,
        description="Double Q-learning: the online network picks the next action, and the target "
        "network values it.",
    )
    distribution: Distribution = Field(
        None,
        description="Distributional RL: learn the distribution of returns, with `type` "
        "`categorical` or `quantile`. Null learns only the mean.",
    )
    value_rescaling: bool = derived(
        False,
        "Learn values through R2D2's invertible square-root transform, which copes with large "
        "rewards. Default: on only for r2d2.",
    )

    @model_validator(mode="after")
    def _check_distribution(self) -> Self:
        if self.distribution and self.loss:
            raise conflict(
                "loss", "cannot be set together with distribution, which has its own loss"
            )
        if self.distribution and self.value_rescaling:
            raise conflict("value_rescaling", "cannot be used together with distribution")
        return self

    @property
    def rescales_values(self) -> bool:
        return self.value_rescaling

    @property
    def has_q_learning_error(self) -> bool:
        return not self.distribution

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        loss = None if self.distribution else self.loss or "squared"
        return super().with_run_defaults(length, data).replace(loss=loss)

    def q_head(self, parts: Parts, features: int, width: int = 1) -> Size:
        if not (returns := self.distribution):
            return super().q_head(parts, features, width)
        return super().q_head(parts, features, returns.width) + Size(in_loss=returns.in_loss)


class DqnOptions(QOptions):
    """Deep Q-learning (DQN). Each part of Rainbow can be switched on as an option."""

    type: Literal["dqn"]


class C51Options(QOptions):
    """C51: DQN that learns a categorical distribution of returns instead of their mean."""

    type: Literal["c51"]
    learning_rate: Positive = 5e-4
    distribution: CategoricalSpec = CategoricalSpec()


class QrDqnOptions(QOptions):
    """QR-DQN: DQN that learns quantiles of the return, and so needs no bounds on the return."""

    type: Literal["qr_dqn"]
    learning_rate: Positive = 5e-4
    distribution: QuantileSpec = QuantileSpec()


class RainbowOptions(QOptions):
    """Rainbow: C51 with double, dueling, noisy, 3-step and prioritized learning."""

    default_replay: ClassVar[dict[str, Any]] = {"priority_exponent": 0.5}

    type: Literal["rainbow"]
    learning_rate: Positive = 5e-4
    n_step: NStep = 3
    double: bool = True
    dueling: bool = True
    noisy: bool = True
    distribution: Distribution = CategoricalSpec()


class ApeXOptions(QOptions):
    """Ape-X: double, dueling, 3-step, prioritized DQN with a fixed epsilon per environment."""

    default_replay: ClassVar[dict[str, Any]] = {"priority_exponent": 0.6}
    default_actor_priorities = True

    type: Literal["ape_x"]
    target_every_updates: PositiveCount = 50
    n_step: NStep = 3
    double: bool = True
    dueling: bool = True
    epsilon_ladder: EpsilonLadder | None = EpsilonLadder()


class R2d2Options(QOptions):
    """R2D2: Ape-X with a recurrent network and value rescaling, for tasks that need memory."""

    default_network: ClassVar[dict[str, Any]] = {"recurrent": RecurrentSpec(), "hidden": (128,)}
    default_replay: ClassVar[dict[str, Any]] = {
        "priority_exponent": 0.9,
        "importance_exponent": ImportanceSchedule(start=0.6, end=0.6),
    }
    default_actor_priorities = True

    type: Literal["r2d2"]
    learning_rate: Positive = 5e-4
    gamma: Fraction = 0.997
    n_step: NStep = 5
    double: bool = True
    dueling: bool = True
    epsilon_ladder: EpsilonLadder | None = EpsilonLadder()

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        options = super().with_run_defaults(length, data)
        return options.with_defaults(value_rescaling=not self.distribution)
