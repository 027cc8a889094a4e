"""The `stop` section."""

from typing import Self

from pydantic import Field, model_validator

from replayforge.api_schema.base import Positive, PositiveCount, Real, SpecModel, conflict


class StopSpec(SpecModel):
    """The first limit that is met ends the run. At least one limit is required."""

    env_steps: PositiveCount | None = Field(
        None, description="Stop after this many environment steps, summed over all actors."
    )
    updates: PositiveCount | None = Field(
        None, description="Stop after this many gradient updates."
    )
    seconds: Positive | None = Field(
        None, description="Stop after this many seconds of running, less start-up and pauses."
    )
    mean_return: Real | None = Field(
        None,
        description="Stop when an evaluation reaches this mean return, and a second one on fresh "
        "episodes confirms it.",
    )

    @model_validator(mode="after")
    def _check_has_limit(self) -> Self:
        if all(limit is None for _, limit in self):
            raise conflict("", "needs a limit: env_steps, updates, seconds or mean_return")
        return self
