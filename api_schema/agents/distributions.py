"""The `agent.distribution` option of distributional RL."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from replayforge.api_schema.base import Bounds, NonNegative, Real, SpecModel, conflict


class CategoricalSpec(SpecModel):
    """Learns a categorical distribution of returns over evenly spaced atoms, as in C51."""

    type: Literal["categorical"] = "categorical"
    atoms: Annotated[int, Bounds(ge=2, le=1001)] = Field(
        51, description="The number of atoms in the categorical distribution."
    )
    v_min: Real | None = Field(
        None,
        description="The lower bound of the support, as an unscaled discounted return. Null "
        "follows the returns.",
    )
    v_max: Real | None = Field(
        None,
        description="The upper bound of the support, as an unscaled discounted return. Null "
        "follows the returns.",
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


def _categorical_by_default(given: object) -> object:
    return {"type": "categorical"} | given if isinstance(given, dict) else given


Distribution = Annotated[
    Annotated[CategoricalSpec | QuantileSpec, Field(discriminator="type")] | None,
    BeforeValidator(_categorical_by_default),
]
