"""Observation and action spaces as a spec declares them, where no Python environment has them."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from replayforge.api_schema.base import Bounds, SpecModel, conflict

MAX_NUMBERS = 2**22
_MAX_OPTIONS = 100_000
_FIELDS = {
    "box": ("low", "high", "shape", "dtype", "names"),
    "discrete": ("n", "start", "labels"),
    "multi_discrete": ("nvec", "start"),
    "multi_binary": ("n",),
    "dict": ("spaces",),
}
_ONE_OF = {"discrete": ("n", "labels"), "box": ("shape", "names", "low", "high")}
_INTEGER_RANGES = {"uint8": (0, 255), "int32": (-(2**31), 2**31 - 1), "int64": (-1e15, 1e15)}


def _one_or_list(given: object, validate: ValidatorFunctionWrapHandler) -> object:
    """One error in place of one for each member of the union."""
    try:
        return validate(given)
    except ValidationError:
        raise ValueError("should be a number, or a flat list of numbers") from None


_Bound = Annotated[float, Bounds(ge=-1e308, le=1e308)]
_Start = Annotated[int, Bounds(ge=-(10**9), le=10**9)]
_Options = Annotated[int, Bounds(ge=1, le=_MAX_OPTIONS)]
_Text = Annotated[str, Field(min_length=1, max_length=1000)]
_Bounds = Annotated[_Bound | tuple[_Bound, ...], WrapValidator(_one_or_list)]
_Starts = Annotated[_Start | tuple[_Start, ...], WrapValidator(_one_or_list)]


def _optional(description: str, **limits: Any) -> Any:
    return Field(None, description=description, exclude_if=lambda x: x is None, **limits)


class SpaceSpec(SpecModel):
    """A space, in Gymnasium's terms. Each `type` takes only its own keys."""

    type: Literal["box", "discrete", "multi_discrete", "multi_binary", "dict"] = Field(
        description="`box`, `discrete`, `multi_discrete`, `multi_binary` or `dict`."
    )
    low: _Bounds | None = _optional(
        "Box: the lowest value, for all numbers or as a flat list. Observations need no bounds."
    )
    high: _Bounds | None = _optional("Box: the highest value.")
    shape: tuple[Annotated[int, Bounds(ge=1, le=MAX_NUMBERS)], ...] | None = _optional(
        "Box: the shape. Default: the length of `low`, `high` or `names`, or else 1.", max_length=8
    )
    dtype: Literal["float32", "float64", "int32", "int64", "uint8"] | None = _optional(
        "Box: `int64` for whole numbers, or `uint8` for pixels. Default: `float32`."
    )
    names: tuple[_Text, ...] | None = _optional(
        "Box of observations: a name for each number, so that they may also come as a mapping.",
        min_length=1,
    )
    n: _Options | None = _optional("Discrete: the number of options. MultiBinary: of switches.")
    labels: tuple[_Text, ...] | None = _optional(
        "Discrete: a text for each option, which the policy then takes or gives.", min_length=1
    )
    nvec: tuple[_Options, ...] | None = _optional(
        "MultiDiscrete: the number of options of each choice.", min_length=1
    )
    start: _Starts | None = _optional("Discrete, MultiDiscrete: the first option. Default: 0.")
    spaces: dict[_Text, "SpaceSpec"] | None = _optional(
        "Dict: the space of each key.", min_length=1
    )

    @property
    def box_shape(self) -> tuple[int, ...]:
        lists = [x for x in (self.names, self.low, self.high) if isinstance(x, tuple)]
        return (len(lists[0]) if lists else 1,) if self.shape is None else self.shape

    @property
    def columns(self) -> list[str]:
        """The names by which, or in whose order, a value's parts may be given."""
        return list(self.names or self.spaces or ())

    def leaves(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], "SpaceSpec"]]:
        """Each array, with the keys that lead to it."""
        if self.spaces is None:
            yield path, self
        for key, space in (self.spaces or {}).items():
            yield from space.leaves((*path, key))

    @model_validator(mode="after")
    def _check(self) -> Self:
        own = _FIELDS[self.type]
        given = [name for name, value in self if value is not None and name != "type"]
        if foreign := [name for name in given if name not in own]:
            raise conflict(foreign[0], f"is not for a {self.type}, which takes {', '.join(own)}")
        if not set(needed := _ONE_OF.get(self.type, own[:1])).intersection(given):
            raise conflict(needed[0], f"a {self.type} needs {' or '.join(needed)}")
        for name in ("names", "labels"):
            if (texts := getattr(self, name)) and len(set(texts)) < len(texts):
                raise conflict(name, "lists a text twice")
        if self.labels and self.start:
            raise conflict("start", "has no effect with labels")
        if self.type == "box":
            self._check_box()
        elif self.nvec:
            self._check_lengths(len(self.nvec), "start")
        elif isinstance(self.start, tuple):
            raise conflict("start", "should be one number")
        elif self.n:
            self._check_lengths(self.n, "labels")
        return self

    def _check_box(self) -> None:
        size = math.prod(self.box_shape)
        if not 0 < size <= MAX_NUMBERS:
            raise conflict("", f"has {size:,} numbers, but should have 1 to {MAX_NUMBERS:,}")
        self._check_lengths(size, "names", "low", "high")
        if self.names and len(self.box_shape) != 1:
            raise conflict("names", "needs a shape of one axis")
        lows, highs = (
            x if isinstance(x, tuple) else () if x is None else (x,) for x in (self.low, self.high)
        )
        count = max(len(lows), len(highs)) * bool(lows and highs)
        for low, high in ((lows[i % len(lows)], highs[i % len(highs)]) for i in range(count)):
            if low > high:
                raise conflict("low", f"{low:g} is above its high, {high:g}")
        if limits := _INTEGER_RANGES.get(self.dtype or ""):
            for name, bounds in {"low": lows, "high": highs}.items():
                if any(x % 1 or not limits[0] <= x <= limits[1] for x in bounds):
                    raise conflict(name, f"should hold whole numbers that fit in {self.dtype}")

    def _check_lengths(self, size: int, *names: str) -> None:
        for name in names:
            if isinstance(value := getattr(self, name), tuple) and len(value) != size:
                raise conflict(name, f"has {len(value)} items, but should have {size}")
