"""The `agent.distribution` option of distributional RL, and the default categorical support."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from replayforge.api_schema.base import Bounds, NonNegative, Real, SpecModel, conflict
from replayforge.api_schema.environment import RewardRange

_MAX_HORIZON = 1000.0  # stands in for 1 / (1 - gamma) as gamma nears 1
_MARGIN = 0.05


class CategoricalSpec(SpecModel):
    """Learns a categorical distribution of returns over evenly spaced atoms, as in C51."""

    type: Literal["categorical"] = "categorical"
    atoms: Annotated[int, Bounds(ge=2, le=1001)] = Field(
        51, description="The number of atoms in the categorical distribution."
    )
    v_min: Real | None = Field(
        None,
        description="The lower bound of the support, as an unscaled discounted return. Default: "
        "estimated from the rewards of random actions.",
    )
    v_max: Real | None = Field(
        None,
        description="The upper bound of the support, as an unscaled discounted return. Default: "
        "estimated from the rewards of random actions.",
    )

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise conflict("v_max", f"must be above v_min ({self.v_min:g}), but is {self.v_max:g}")
        return self

    @property
    def width(self) -> int:
        return self.atoms

    @property
    def in_loss(self) -> int:
        """Floats that the loss holds per step. XLA never stores the projection's pairs."""
        return 16 * self.atoms

    @property
    def support(self) -> tuple[float, float]:
        """`v_min` and `v_max`, for the workers that run after the probe."""
        if self.v_min is None or self.v_max is None:
            raise RuntimeError("the probe has not estimated v_min and v_max yet")
        return self.v_min, self.v_max

    def with_support(self, rewards: RewardRange, gamma: float) -> Self:
        """Estimates each bound that the user left out."""
        low, high = estimate_support(rewards, gamma)
        v_min, v_max = self.v_min, self.v_max
        # A bound that the user gave may lie beyond the estimate of the other bound.
        if v_min is None:
            v_min = low if v_max is None or low < v_max else v_max - high + low
        if v_max is None:
            v_max = high if high > v_min else v_min + high - low
        return self.replace(v_min=v_min, v_max=v_max)


class QuantileSpec(SpecModel):
    """Learns evenly spaced quantiles of the return, as in QR-DQN. Needs no bounds on the return."""

    type: Literal["quantile"] = "quantile"
    quantiles: Annotated[int, Bounds(ge=2, le=1000)] = Field(
        32, description="The number of quantiles."
    )
    huber_threshold: NonNegative = Field(
        1.0,
        description="The threshold (kappa) of the quantile Huber loss. Errors below it are "
        "squared, which narrows the learned spread; 0 gives the exact quantile loss.",
    )

    @property
    def width(self) -> int:
        return self.quantiles

    @property
    def in_loss(self) -> int:
        """Floats that the loss holds per step: six for every pair of quantiles."""
        return 6 * self.quantiles**2

    def with_support(self, rewards: RewardRange, gamma: float) -> Self:
        return self


def _categorical_by_default(given: object) -> object:
    return {"type": "categorical"} | given if isinstance(given, dict) else given


Distribution = Annotated[
    Annotated[CategoricalSpec | QuantileSpec, Field(discriminator="type")] | None,
    BeforeValidator(_categorical_by_default),
]


def estimate_support(rewards: RewardRange, gamma: float) -> tuple[float, float]:
    """Bounds the discounted return of a trained policy from the rewards of a random one."""
    horizon = min(1 / (1 - gamma), _MAX_HORIZON) if gamma < 1 else _MAX_HORIZON

    def bound(peak: float, mean: float, terminal: float) -> float:
        # The peak on every step is a true bound, but so loose for sparse rewards that all returns
        # would share one atom. Allow instead four times the random rate, and ten peaks at least.
        return min(peak * horizon, max(4 * mean * horizon, 10 * peak)) + terminal

    high = bound(rewards.highest, rewards.mean_gain, rewards.highest_terminal)
    low = -bound(-rewards.lowest, -rewards.mean_loss, -rewards.lowest_terminal)
    if high == 0:  # leave room for a goal that random actions never found
        high = max(-rewards.lowest, -rewards.lowest_terminal) or 1.0
    margin = _MARGIN * (high - low)
    return float(f"{low - margin:.4g}"), float(f"{high + margin:.4g}")
