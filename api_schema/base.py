"""What all spec models share: strictness, number types and schedules."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

from annotated_types import GroupedMetadata, Interval
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

MAX_COUNT = 10**12  # far below 2**53, so counts are exact in JSON and in Redis scripts


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticCustomError("number_type", "Input should be a number, not true or false")
    return value


class Bounds(GroupedMetadata):
    """Annotates a number within `limits` (`ge`, `gt`, `le`, `lt`) that is not a boolean."""

    def __init__(self, **limits: float) -> None:
        self._limits = limits

    def __iter__(self) -> Iterator[object]:
        yield from Interval(**self._limits)
        yield BeforeValidator(_refuse_boolean)


Count = Annotated[int, Bounds(ge=0, le=MAX_COUNT)]
PositiveCount = Annotated[int, Bounds(ge=1, le=MAX_COUNT)]
Real = Annotated[float, Bounds(ge=-1e12, le=1e12)]
Positive = Annotated[float, Bounds(gt=0, le=1e12)]
NonNegative = Annotated[float, Bounds(ge=0, le=1e12)]
Fraction = Annotated[float, Bounds(ge=0, le=1)]


def composed(name: str) -> str:
    """An accent is one character or two, depending on the program that saved it."""
    return unicodedata.normalize("NFC", name)


def conflict(field: str, message: str) -> PydanticCustomError:
    """An error about `field`, a dotted path below the model whose validator raises it."""
    return PydanticCustomError("conflict", "{message}", {"field": field, "message": message})


def derived(placeholder: Any, description: str) -> Any:
    """A field whose default follows other settings, so the schema shows no fixed one."""
    return Field(default_factory=lambda: placeholder, description=description)


class SpecModel(BaseModel):
    # Deferred, since most models are only ever validated as parts of a whole spec.
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    def fill(self, **defaults: Any) -> None:
        """Sets each field that the user left out."""
        for name, value in defaults.items():
            if name not in self.model_fields_set:
                setattr(self, name, value)

    def refuse_changes(self, names: Iterable[str], when: str, prefix: str = "") -> None:
        """For fields that have no effect, and so must keep their defaults."""
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].get_default(
                call_default_factory=True
            ):
                raise conflict(prefix + name, f"has no effect {when}")


class Schedule(SpecModel):
    """Moves in a straight line from `start` to `end`, then stays. A bare number is a constant."""

    start: Fraction
    end: Fraction
    over_env_steps: PositiveCount = derived(
        1, "How long the move takes. Default: a fifth of the run for epsilon, and else all of it."
    )

    def at(self, env_steps: Any, minimum: Callable[[Any, float], Any] = min) -> Any:
        """Works on tensors too, given their `minimum`."""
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
