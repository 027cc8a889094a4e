"""Reads numbers from the `info` of an episode's steps, and reduces each to one."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from replayforge.api_schema.sections.evaluation import Reduction

# A wrapper that takes several steps at once lists the infos before the last one under this key.
EARLIER_INFOS = "earlier_infos"
MISSING = object()
_MAX_SIZE = 1e38  # so that sums stay finite
_MAX_DEPTH = 4
_COMBINE: dict[Reduction, Callable[[float, float], float]] = {
    "sum": operator.add,
    "mean": operator.add,
    "last": lambda _, new: new,
    "min": min,
    "max": max,
}


class InfoTally:
    """One episode's numbers. A step that gives no finite number for a key is left out of it."""

    def __init__(self, reductions: Mapping[str, Reduction]) -> None:
        self._reductions = reductions
        self._totals: dict[str, float] = {}
        self._counts: Counter[str] = Counter()
        self.unreadable: set[str] = set()  # keys that held something other than a number

    def add(self, step_info: Mapping[str, Any]) -> None:
        for key, reduction in self._reductions.items():
            for info in infos_of(step_info):
                if (value := look_up(info, key)) is MISSING or value is None:
                    continue
                if (number := as_number(value)) is None:
                    self.unreadable.add(key)
                    continue
                if key in self._totals:
                    number = _COMBINE[reduction](self._totals[key], number)
                self._totals[key] = number
                self._counts[key] += 1

    def numbers(self) -> dict[str, float]:
        """A key that never came sums to 0, as for a rare cost. Other reductions lack it."""
        numbers = {}
        for key, reduction in self._reductions.items():
            if key in self._totals:
                numbers[key] = self._totals[key] / (self._counts[key] if reduction == "mean" else 1)
            elif reduction == "sum" and key not in self.unreadable:
                numbers[key] = 0.0
        return numbers


def infos_of(step_info: Mapping[str, Any]) -> tuple[Mapping[str, Any], ...]:
    """The info of each of the environment's own steps within one decision."""
    return (*step_info.get(EARLIER_INFOS, ()), step_info)


def look_up(info: Mapping[str, Any], key: str) -> Any:
    """`costs.fuel` is that very key, or else `fuel` within `costs`, or else `MISSING`."""
    if key in info:
        return info[key]
    outer, dot, rest = key.partition(".")
    return look_up(info[outer], rest) if dot and isinstance(info.get(outer), Mapping) else MISSING


def as_number(value: Any) -> float | None:
    """A finite number, a boolean, or an array or list of just one. Otherwise None."""
    try:
        if not isinstance(value, Real | Decimal):
            value = np.asarray(value).item()
        number = float(value) if isinstance(value, Real | Decimal) else math.nan
    except (ValueError, TypeError, OverflowError, RuntimeError):
        return None
    return number if abs(number) < _MAX_SIZE else None


def numeric_keys(info: Mapping[Any, Any], depth: int = _MAX_DEPTH) -> Iterator[str]:
    """The keys, as `look_up` takes them, that hold a number."""
    for key, value in info.items():
        if not isinstance(key, str) or key == EARLIER_INFOS:
            continue
        if isinstance(value, Mapping):
            inner = numeric_keys(value, depth - 1) if depth else ()
            yield from (f"{key}.{name}" for name in inner)
        elif as_number(value) is not None:
            yield key
