"""What all spec models share: the frozen base class, and the types of their fields."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Self

from annotated_types import GroupedMetadata, Interval
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue
from pydantic_core import PydanticCustomError

MAX_COUNT = 10**12  # far below 2**53, so counts are exact in JSON and in Redis scripts
MAX_NAME_LENGTH = 128
ID_PATTERN = r"[a-z0-9][a-z0-9_-]{0,63}"
CODE_ID_PATTERN = r"[0-9a-f]{64}"
MODULE_PATTERN = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


class SpecModel(BaseModel):
    """Frozen, so it is safe to share. The methods that change one return an unvalidated copy."""

    # `defer_build` saves start-up time: most models are only validated as part of a whole spec.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True, defer_build=True
    )

    def replace(self, **fields: Any) -> Self:
        """A copy with these fields changed. Raises `KeyError` for an unknown field."""
        is_changed, given = False, self.__pydantic_fields_set__
        for name, value in fields.items():
            is_changed |= self.__dict__[name] is not value or name not in given
        return self.model_copy(update=fields) if is_changed else self

    def replace_at(self, path: str, value: Any) -> Self:
        """A copy with one nested field changed, such as `agent.network.hidden`."""
        name, _, rest = path.partition(".")
        new = getattr(self, name).replace_at(rest, value) if rest else value
        return self.replace(**{name: new})

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy that takes these values for the fields that the user left out."""
        given = self.__pydantic_fields_set__
        if given.issuperset(defaults):
            return self
        return self.replace(**{name: x for name, x in defaults.items() if name not in given})

    def require_defaults(self, names: Iterable[str], when: str, prefix: str = "") -> None:
        """Refuses any value but the default in fields that would have no effect."""
        for name in names:
            default = type(self).model_fields[name].get_default(call_default_factory=True)
            if getattr(self, name) != default:
                raise conflict(prefix + name, f"has no effect {when}")


def derived(placeholder: Any, description: str) -> Any:
    """A field whose default is filled in by resolution, so the JSON Schema shows none."""
    return Field(default_factory=lambda: placeholder, description=description)


def conflict(field: str, message: str) -> PydanticCustomError:
    """An error about `field`, a dotted path below the model whose validator raises it."""
    return PydanticCustomError("conflict", "{message}", {"field": field, "message": message})


def composed(name: str) -> str:
    """Unicode's NFC form, since programs save an accented letter as one character or as two."""
    return unicodedata.normalize("NFC", name)


def label_number(label: str) -> float | None:
    """The number that a label spells, if it is one, such as `50` or `0,5`."""
    return float(label.replace(",", ".")) if re.fullmatch(r"[+-]?\d+([.,]\d+)?", label) else None


class Bounds(GroupedMetadata):
    """Annotates a number within `limits` (`ge`, `gt`, `le`, `lt`) that is not a boolean."""

    def __init__(self, **limits: float) -> None:
        self._limits = limits

    def __iter__(self) -> Iterator[object]:
        yield from Interval(**self._limits)
        yield BeforeValidator(_refuse_boolean)


def matching(pattern: str, expected: str) -> AfterValidator:
    """Annotates text that matches `pattern`. The error says "should be `expected`"."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {expected}")
        return text

    return AfterValidator(check)


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise PydanticCustomError("number_type", "Input should be a number, not true or false")
    return value


def _check_storable(kwargs: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        json.dumps(kwargs, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise ValueError("should hold only finite numbers and valid Unicode text") from error
    return kwargs


def _check_name(name: str) -> str:
    # No-break spaces and joiners belong to ordinary French, Persian and emoji.
    visible = name.translate(dict.fromkeys(map(ord, "\u00a0\u202f\u200c\u200d")))
    if not visible.strip() or not visible.isprintable():
        raise ValueError("should be one line of printable text")
    return composed(name)


Count = Annotated[int, Bounds(ge=0, le=MAX_COUNT)]
PositiveCount = Annotated[int, Bounds(ge=1, le=MAX_COUNT)]
Real = Annotated[float, Bounds(ge=-1e12, le=1e12)]
Positive = Annotated[float, Bounds(gt=0, le=1e12)]
NonNegative = Annotated[float, Bounds(ge=0, le=1e12)]
Fraction = Annotated[float, Bounds(ge=0, le=1)]
PositiveFraction = Annotated[float, Bounds(gt=0, le=1)]
Seed = Annotated[int, Bounds(ge=0, le=2**32 - 1)]
Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_check_name)]
ImportPath = Annotated[
    str,
    Field(max_length=256),
    matching(rf"{MODULE_PATTERN}:[^\W\d]\w*", "a path like gymnasium.wrappers:TimeLimit"),
]
# The one mutable part of a spec, so user code is given a deep copy.
Kwargs = Annotated[dict[str, JsonValue], AfterValidator(_check_storable)]
