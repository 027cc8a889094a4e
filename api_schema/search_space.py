"""The values that a search may give to each setting."""

import json
import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    JsonValue,
    PlainValidator,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from replayforge.api_schema.base import MAX_COUNT, SpecModel, conflict

_MAX_CHOICES = 100
_FORMS = "{low: 1, high: 10} or {choices: [1, 3, 10]}"


def _check_number(given: Any) -> int | float:
    if type(given) not in (int, float) or not abs(given) <= MAX_COUNT:
        raise ValueError("should be a number from -1e12 to 1e12")
    return given


Number = Annotated[int | float, PlainValidator(_check_number, json_schema_input_type=float)]


class Dimension(SpecModel):
    """One setting's values: a range of numbers, or a list of choices."""

    low: Number = Field(default_factory=int, description="The least value of a range.")
    high: Number = Field(default_factory=int, description="The greatest value of a range.")
    log: bool = Field(False, description="Search the range on a logarithmic scale.")
    integer: bool | None = Field(
        None,
        description="Try only whole numbers. Default: by the setting's type. A keyword argument "
        "has no type, and is whole if `low` and `high` are written so, more than 1 apart.",
    )
    choices: list[JsonValue] = Field(
        default_factory=list,
        min_length=1,
        max_length=_MAX_CHOICES,
        description="The values to choose from, in place of a range.",
    )

    @model_validator(mode="before")
    @classmethod
    def _check_form(cls, given: Any) -> Any:
        keys = set(given) if isinstance(given, dict) else set()
        is_misspelt = keys - cls.model_fields.keys()  # which has an error of its own
        is_range = keys >= {"low", "high"} and "choices" not in keys
        if not (is_range or keys == {"choices"} or is_misspelt):
            raise conflict("", f"should look like {_FORMS}")
        return given

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if len(set(map(key_of, self.choices))) < len(self.choices):
            raise conflict("choices", "lists a value twice")
        if not self.choices and self.low >= self.high:
            raise conflict("high", f"should be above low, which is {self.low}")
        if self.log and self.low <= 0:
            raise conflict("low", "should be above 0 on a logarithmic scale")
        if self.integer and (self.low % 1 or self.high % 1):
            raise conflict("integer", "needs whole numbers in low and high")
        return self

    # A return type would replace the model's JSON Schema.
    @model_serializer(mode="wrap")
    def _serialize(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        fields = handler(self).items()
        return {name: x for name, x in fields if (name == "choices") == bool(self.choices)}

    @property
    def extremes(self) -> Sequence[JsonValue]:
        """Every choice, or both ends of the range."""
        return self.choices or [self.rounded(self.low), self.rounded(self.high)]

    @property
    def options(self) -> Sequence[JsonValue] | None:
        """Every value, unless they are real numbers."""
        return range(int(self.low), int(self.high) + 1) if self.integer else self.choices or None

    def rounded(self, number: float) -> int | float:
        """A number of the range that is short to write. A real range has a hundred or more."""
        if self.integer:
            return round(number)
        scale = min(number, self.high - self.low) if self.log else self.high - self.low
        if self.low < number < self.high:
            number = round(number, 2 - math.floor(math.log10(scale)))
        return float(min(max(number, self.low), self.high))

    def region(self, value: Any) -> int:
        """The index of a choice, or the half of the range that holds the value."""
        if self.choices:
            return list(map(key_of, self.choices)).index(key_of(value))
        middle = math.sqrt(self.low * self.high) if self.log else (self.low + self.high) / 2
        return int(value > middle)


Space = dict[str, Dimension]  # by dotted path


def key_of(value: JsonValue) -> str:
    """Tells values apart as JSON does, for which `true` is not 1."""
    return json.dumps(value, sort_keys=True)


def size_of(space: Space) -> float:
    """How many combinations the space has."""
    return math.prod(float(len(x.options)) if x.options else math.inf for x in space.values())


def log_range(low: float, high: float) -> Dimension:
    """Whole numbers, if both ends are."""
    is_whole = isinstance(low, int) and isinstance(high, int)
    return Dimension(low=low, high=high, log=True, integer=is_whole)


def around(value: float, factor: float) -> Dimension:
    return log_range(float(f"{value / factor:.3g}"), float(f"{value * factor:.3g}"))


def one_of(*choices: JsonValue) -> Dimension:
    return Dimension(choices=list(dict.fromkeys(choices)))
