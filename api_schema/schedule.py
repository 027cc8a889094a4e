"""A value that changes over a run, and the expected length of the run."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import model_validator

from replayforge.api_schema.base import Fraction, PositiveCount, SpecModel, derived


class RunLength(NamedTuple):
    """How long a run is expected to be. Some defaults are a share of it."""

    env_steps: int
    updates: int | None  # None unless the spec's limits fix it


class Schedule(SpecModel):
    """Moves linearly from `start` to `end`, and then stays there. A bare number is a constant."""

    start: Fraction
    end: Fraction
    over_env_steps: PositiveCount = derived(
        1,
        "Environment steps from `start` to `end`. Default: a fifth of the run for epsilon, and "
        "otherwise the whole run.",
    )

    def at(self, env_steps: Any, minimum: Callable[[Any, float], Any] = min) -> Any:
        """The value after `env_steps`. For a tensor, pass `tf.minimum`."""
        return self.start + (self.end - self.start) * minimum(env_steps / self.over_env_steps, 1.0)

    @model_validator(mode="before")
    @classmethod
    def _expand_constant(cls, value: Any) -> Any:
        if isinstance(value, int | float):
            return {"start": value, "end": value}
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        schema = handler.resolve_ref_schema(handler(core_schema))
        if handler.mode == "validation":
            schema.update(type=["object", "number"], minimum=0, maximum=1)
        return schema
