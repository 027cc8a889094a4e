"""Converts action masks, as people give them, to one flat array of booleans.

Each part of an action takes its choices' masks joined end to end, as in sb3-contrib, or a mask for
each of its own parts, as in Gymnasium's `sample`. A part without a mask is unrestricted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from replayforge.api_schema.actions import ActionGroup, ActionPart
from replayforge.api_schema.environment import MASK_KEY, EnvironmentSpec
from replayforge.policy.codec import InputError, as_numbers, from_columns

Shape = tuple[int, ...]
_NESTED = (list, tuple, np.ndarray, Mapping, type(None))
_GYMNASIUM_SWITCH = np.array([[True, False], [False, True], [True, True]])  # off, on, either


class MaskEncoder:
    def __init__(self, environment: EnvironmentSpec) -> None:
        self._environment = environment
        self._root = _layout(environment.actions.structure)
        is_observed = environment.mask_source == "observation"
        self._observation_key = environment.mask_name if is_observed else None

    def encode(self, observation: Any, given: Any) -> np.ndarray | None:
        """One step's mask, from `given` or else from the observation."""
        if given is None and self._observation_key:
            named = from_columns(self._environment, observation)
            given = named.get(self._observation_key) if isinstance(named, Mapping) else None
        return None if given is None else self._root.read(given, MASK_KEY, ())

    def encode_for_acting(self, observation: Any, given: Any) -> np.ndarray | None:
        """As `encode`, for a caller who wants an action: a needed mask is there, and allows one."""
        actions = self._environment.actions
        if given is not None and not actions.maskable:
            raise InputError(MASK_KEY, "does not apply to a policy with continuous actions")
        mask = self.encode(observation, given)
        if mask is None and self._environment.requires_mask:
            raise InputError(MASK_KEY, "is required, since this policy was trained with masks")
        if mask is not None and (blocked := actions.blocked_choice(mask)):
            raise InputError(MASK_KEY, f"allows no {blocked}")
        return mask

    def encode_rows(self, given: Any, name: str, rows: int) -> np.ndarray:
        """Many steps' masks. Each array in `given` has a leading axis of `rows`."""
        return self._root.read(given, name, (rows,))


@dataclass
class _Layout:
    """The mask of a Dict, a Tuple, an array, a row of an array, or one choice."""

    size: int
    parts: dict[str, "_Layout"] = field(default_factory=dict)
    is_sequence: bool = False
    has_switches: bool = False

    def read(self, given: Any, name: str, rows: Shape) -> np.ndarray:
        if given is None:
            return np.ones((*rows, self.size), bool)
        if not self.parts:
            return _as_flags(self._flat(given, name, rows), name)
        if isinstance(given, Mapping):
            return self._read_parts({str(key): x for key, x in given.items()}, name, rows)
        if self.is_sequence and len(items := self._split(given, rows)) == len(self.parts):
            return self._read_parts(dict(zip(self.parts, items, strict=True)), name, rows)
        try:
            flat = self._flat(given, name, rows)
        except InputError as error:
            raise InputError(name, f"{error.problem}: {self._expected()}") from None
        return _as_flags(flat, name)

    def _flat(self, given: Any, name: str, rows: Shape) -> np.ndarray:
        if not self.size and as_numbers(given, name).size:
            raise InputError(
                name,
                "is for amounts, which take no mask; give None, leave it out, or make whole "
                "numbers a Discrete",
            )
        if rows and _squeezed(found := as_numbers(given, name).shape[1:]) != _squeezed(
            (self.size,)
        ):
            raise InputError(name, f"has entries of shape {found}, but needs ({self.size},)")
        return as_numbers(given, name, [*rows, self.size])

    def _split(self, given: Any, rows: Shape) -> Sequence[Any]:
        """The items of `given`, unless it is flat."""
        if isinstance(given, np.ndarray) and given.dtype != object:
            is_flat = _squeezed(given.shape[len(rows) :]) in ((), (self.size,))
            return [] if is_flat else list(np.moveaxis(given, len(rows), 0))
        is_list = isinstance(given, list | tuple | np.ndarray) and np.iterable(given)
        return list(given) if is_list and any(isinstance(x, _NESTED) for x in given) else []

    def _read_parts(self, given: dict[str, Any], name: str, rows: Shape) -> np.ndarray:
        if unknown := given.keys() - self.parts.keys():
            known = ", ".join(list(self.parts)[:20])
            raise InputError(name, f"has the key {min(unknown)[:80]!r}, but the action has {known}")
        masks = [x.read(given.get(key), f"{name}.{key}", rows) for key, x in self.parts.items()]
        return np.concatenate(masks, axis=-1)

    def _expected(self) -> str:
        switches = ", with two for each MultiBinary element" if self.has_switches else ""
        parts = f"{len(self.parts)} masks" if self.is_sequence else "a mask for each key"
        return f"an entry for each option of each choice{switches}. Or give {parts}"


@dataclass
class _Switches(_Layout):
    """A MultiBinary. Gymnasium gives each switch 0, 1 or 2, and sb3-contrib a pair of flags."""

    shape: Shape = ()

    def read(self, given: Any, name: str, rows: Shape) -> np.ndarray:
        if given is None:
            return super().read(given, name, rows)
        array, count = as_numbers(given, name), self.size // 2
        found = _squeezed(array.shape[len(rows) :])
        if found in map(_squeezed, [(self.size,), (count, 2), (*self.shape, 2)]):
            return _as_flags(array.reshape(*rows, self.size), name)
        if found not in map(_squeezed, [(count,), self.shape]):
            problem = f"has shape {array.shape[len(rows) :]}"
        elif array.dtype == bool:
            problem = "has one boolean for each element, which may mean allowed or required"
        elif (invalid := ~np.isin(array, (0, 1, 2))).any():
            problem = f"holds {array[invalid][0]}"
        else:
            return _GYMNASIUM_SWITCH[array.astype(int)].reshape(*rows, self.size)
        raise InputError(
            name,
            f"{problem}. For a MultiBinary, give shape {self.shape} with 0 (off), 1 (on) or 2 "
            f"(either), or shape ({self.size},) with a pair of flags for each element: may be off, "
            "may be on",
        )


def _layout(part: ActionPart) -> _Layout:
    if isinstance(part, ActionGroup):
        parts = {str(key): _layout(x) for key, x in zip(part.keys, part.parts, strict=True)}
        has_switches = any(x.has_switches for x in parts.values())
        return _Layout(part.mask_size, parts, part.type == "tuple", has_switches)
    if part.type == "multi_binary":
        return _Switches(part.mask_size, has_switches=True, shape=tuple(part.shape))
    return _array_layout(np.reshape(part.options, part.shape))


def _array_layout(options: np.ndarray) -> _Layout:
    if not (options.ndim and options.any()):
        return _Layout(int(options.sum()))
    parts = {str(index): _array_layout(row) for index, row in enumerate(options)}
    return _Layout(int(options.sum()), parts, is_sequence=True)


def _as_flags(mask: np.ndarray, name: str) -> np.ndarray:
    # A mask that is added to logits has 0 where an action is legal, so it would be read in reverse.
    if mask.dtype.kind in "if" and mask.size and not mask.flat[mask.argmin()] >= 0:
        raise InputError(name, f"holds {mask.min()}, but should be 1 where legal, and else 0")
    return mask != 0


def _squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)
