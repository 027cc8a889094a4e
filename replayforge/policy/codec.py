"""Checks an environment's observations and rewards, and converts them for storage."""

import math
import reprlib
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np

from replayforge.api_schema.base import composed, label_number
from replayforge.api_schema.environment import EnvironmentSpec, ObservationLeaf

MAX_REWARD = 3e38  # just below the largest float32
_SMALL_ARRAY_SIZE = 64  # up to this size, a Python loop is faster than a NumPy call


class InputError(ValueError):
    """An observation, mask, reward or state that the policy cannot take."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field, self.problem = field, problem


class OutsideSpace(InputError):
    pass


def observation_encoder(
    environment: EnvironmentSpec, is_terminal: bool = False
) -> Callable[[Any], list[bytes]]:
    """A function that checks an observation, and returns the bytes of each leaf as it is stored.

    Bytes are the cheapest copy to make and to join, and an environment may reuse its buffers.
    A terminal observation is never bootstrapped from, so it is clipped into its space.
    """
    plans = [
        (leaf, np.dtype(leaf.dtype), tuple(leaf.shape), leaf.dtype == "float32")
        for leaf in environment.observations
    ]

    def encode(observation: Any) -> list[bytes]:
        encoded = []
        if environment.columns:
            observation = from_columns(environment, observation)
        for leaf, dtype, shape, is_float in plans:
            value = _select(leaf, observation) if leaf.path else observation
            if leaf.labels:
                value = _index_of_label(leaf, value)
            if is_terminal and not is_float:
                value = _clip_to_space(leaf, value)
            if not (type(value) is np.ndarray and value.dtype is dtype and value.shape == shape):
                value = _cast(leaf, value)
            if is_float and not is_finite(value):
                problem = "holds NaN, infinity, or a number too large for float32"
                raise InputError(leaf.name, problem)
            if leaf.sizes:
                _check_categories(leaf, value)
            encoded.append(value.tobytes())
        return encoded

    leaf, dtype, shape, is_float = plans[0]
    if leaf.path or not is_float or leaf.size > _SMALL_ARRAY_SIZE or len(shape) != 1:
        return encode

    pack = struct.Struct(f"={leaf.size}f").pack

    def encode_small_vector(value: Any) -> list[bytes]:
        """A shortcut for the usual cheap environment, whose actor the general checks would slow."""
        is_as_stored = type(value) is np.ndarray and value.dtype is dtype and value.shape == shape
        if is_as_stored and math.isfinite(sum(value.tolist())):
            return [value.tobytes()]
        if type(value) is list:  # as JSON gives it
            with suppress(struct.error, OverflowError):
                if (encoded := pack(*value)) and math.isfinite(sum(value)):
                    return [encoded]
        return encode(value)

    return encode_small_vector


def from_columns(environment: EnvironmentSpec, observation: Any) -> Any:
    """Nests as its space an observation that is a mapping of `columns`, or a list of them."""
    columns, is_dict = environment.columns, bool(environment.observations[0].path)
    if columns and hasattr(observation, "keys"):  # such as a row of pandas
        observation = dict(observation)
    if not columns or isinstance(observation, Mapping) == is_dict:
        return observation
    if not is_dict:
        if missing := [name for name in columns if name not in observation]:
            raise InputError(f"observation.{missing[0]}", "is missing")
        return [_one_number(observation[name], f"observation.{name}") for name in columns]
    values = observation.tolist() if isinstance(observation, np.ndarray) else observation
    if not isinstance(values, list | tuple) or len(values) != len(columns):
        names = ", ".join(columns[:20]) + ", …" * (len(columns) > 20)
        raise InputError("observation", f"should give {names}, by name or as a list in this order")
    return dict(zip(columns, values, strict=True))


def with_labels(environment: EnvironmentSpec, env_action: Any, name: str = "action") -> Any:
    """A decoded action, with its label in place of each option that has one."""
    if not environment.action_labels:
        return env_action
    if isinstance(env_action, dict):
        return {key: with_labels(environment, x, f"{name}.{key}") for key, x in env_action.items()}
    labels = environment.action_labels.get(name)
    return labels[env_action] if labels else env_action


def encode_observation(environment: EnvironmentSpec, observation: Any) -> list[np.ndarray]:
    """One checked array for each leaf."""
    return leaf_arrays(environment, observation_encoder(environment)(observation))


def leaf_arrays(environment: EnvironmentSpec, encoded: list[bytes]) -> list[np.ndarray]:
    """An encoded observation as read-only arrays."""
    pairs = zip(environment.observations, encoded, strict=True)
    return [np.ndarray(leaf.shape, leaf.dtype, content) for leaf, content in pairs]


def encode_reward(reward: Any) -> float:
    try:
        value = float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except (TypeError, ValueError, OverflowError):
        raise InputError("reward", f"should be one number, not {reprlib.repr(reward)}") from None
    if not abs(value) < MAX_REWARD:  # true for NaN too
        raise InputError("reward", f"is {value}, but should be finite in float32")
    return value


def is_finite(array: np.ndarray) -> bool:
    """Only for float32 or integers, whose sum cannot overflow a Python float."""
    if array.size <= _SMALL_ARRAY_SIZE:
        return math.isfinite(sum(array.ravel().tolist()))
    return bool(np.isfinite(array).all())


def as_numbers(value: Any, field: str, shape: list[int] | None = None) -> np.ndarray:
    """A numeric array of `shape`, if given. Axes of length 1 are added or dropped as needed."""
    try:
        array = np.asarray(value)
    except ValueError:
        wanted = "be one array" if shape is None else f"have shape {tuple(shape)}"
        raise InputError(field, f"is ragged, but should {wanted}") from None
    if array.dtype.kind not in "biuf":
        in_shape = "" if shape is None else f" in shape {tuple(shape)},"
        raise InputError(field, f"should hold numbers,{in_shape} but is {reprlib.repr(value)}")
    if shape is None or list(array.shape) == shape:
        return array
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(field, f"has shape {array.shape}, but should have shape {tuple(shape)}")
    return array.reshape(shape)


def _select(leaf: ObservationLeaf, observation: Any) -> Any:
    for key in leaf.path:
        if isinstance(observation, Mapping) and key not in observation:
            key = str(key)  # JSON turns integer keys into text
        try:
            observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise InputError(leaf.name, "is missing") from None
    return observation


def _one_number(value: Any, field: str) -> Any:
    while isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, list | tuple):
        raise InputError(field, "should be one number")
    return as_numbers(value, field, []).item()


def _index_of_label(leaf: ObservationLeaf, value: Any) -> Any:
    """A number is an index, as a Gymnasium environment gives it, unless labels are numbers."""
    text = composed(str(value).strip())
    if text in leaf.labels:
        return leaf.labels.index(text)
    numbers = list(map(label_number, leaf.labels))
    if (number := label_number(text)) is not None and number in numbers:
        return numbers.index(number)
    if isinstance(value, Integral) and all(number is None for number in numbers):
        return value
    known = ", ".join(map(repr, leaf.labels[:20])) + ", …" * (len(leaf.labels) > 20)
    raise InputError(leaf.name, f"is {reprlib.repr(value)}, but should be one of {known}")


def _cast(leaf: ObservationLeaf, value: Any) -> np.ndarray:
    array = as_numbers(value, leaf.name, leaf.shape)
    if np.can_cast(array.dtype, leaf.dtype):
        return array.astype(leaf.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        stored = array.astype(leaf.dtype)
    if leaf.dtype != "float32" and not np.array_equal(stored, array):
        raise InputError(leaf.name, f"should hold whole numbers that fit in {leaf.dtype}")
    return stored


def _check_categories(leaf: ObservationLeaf, stored: np.ndarray) -> None:
    offsets = stored.ravel() - leaf.starts
    if ((offsets < 0) | (offsets >= leaf.sizes)).any():
        raise OutsideSpace(leaf.name, f"is {stored.tolist()}, which is outside its space")


def _clip_to_space(leaf: ObservationLeaf, value: Any) -> np.ndarray:
    """The nearest values that a byte or a one-hot encoding can hold."""
    array = as_numbers(value, leaf.name, leaf.shape).astype(np.float64)
    if not leaf.sizes:
        return np.clip(array, 0, 255)
    starts = np.reshape(leaf.starts, leaf.shape)
    return np.clip(array, starts, starts + np.reshape(leaf.sizes, leaf.shape) - 1)
