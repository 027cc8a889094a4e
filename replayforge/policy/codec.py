"""Between an environment's terms and the arrays that networks and replay use."""

import math
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from replayforge.api_schema.environment import (
    MASK_KEY,
    EnvironmentSpec,
    ObservationLeaf,
)

MAX_REWARD = 3e38  # just below the largest float32
_FEW_NUMBERS = 64  # Python looks through these sooner than NumPy gets started
_NOT_FINITE = "holds NaN, infinity, or a number too large for float32"


class InputError(ValueError):
    """An observation, mask, reward or state that the policy cannot take."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field


class OutsideSpace(InputError):
    pass


def _numbers(value: Any, field: str, shape: list[int]) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(field, f"is ragged, but should have shape {tuple(shape)}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(
            field, f"should hold numbers, in shape {tuple(shape)}, but is {reprlib.repr(value)}"
        )
    if list(array.shape) == shape:
        return array
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(field, f"has shape {array.shape}, but should have shape {tuple(shape)}")
    return array.reshape(shape)  # an axis of 1 more or less


def is_finite(array: np.ndarray) -> bool:
    """For float32 or integers, whose sum cannot overflow a Python float."""
    if array.size <= _FEW_NUMBERS:
        return math.isfinite(sum(array.ravel().tolist()))
    return bool(np.isfinite(array).all())


def _convert(leaf: ObservationLeaf, value: Any) -> np.ndarray:
    array = _numbers(value, leaf.name, leaf.shape)
    if np.can_cast(array.dtype, leaf.dtype):
        return array.astype(leaf.dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        stored = array.astype(leaf.dtype)
    if leaf.dtype != "float32" and not np.array_equal(stored, array):
        raise InputError(leaf.name, f"should hold whole numbers that fit in {leaf.dtype}")
    return stored


def _find(leaf: ObservationLeaf, observation: Any) -> Any:
    for key in leaf.path:
        if isinstance(observation, Mapping) and key not in observation:
            key = str(key)  # JSON has made an integer key text
        try:
            observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise InputError(leaf.name, "is missing") from None
    return observation


def _check_categories(leaf: ObservationLeaf, stored: np.ndarray) -> None:
    offsets = stored.ravel() - leaf.starts
    if ((offsets < 0) | (offsets >= leaf.sizes)).any():
        raise OutsideSpace(leaf.name, f"is {stored.tolist()}, which is outside its space")


def _nearest_inside(leaf: ObservationLeaf, value: Any) -> np.ndarray:
    """The nearest whole numbers that replay and the one-hot encoding can hold."""
    array = _numbers(value, leaf.name, leaf.shape).astype(np.float64)
    if not leaf.sizes:
        return np.clip(array, 0, 255)
    starts = np.reshape(leaf.starts, leaf.shape)
    return np.clip(array, starts, starts + np.reshape(leaf.sizes, leaf.shape) - 1)


def observation_encoder(
    environment: EnvironmentSpec, is_terminal: bool = False
) -> Callable[[Any], list[np.ndarray]]:
    """Gives one checked array per leaf. It runs on every step, so all else is worked out here.

    No value is taken from a terminal observation, so it may lie outside its space.
    """
    plans = [
        (x, bool(x.path), np.dtype(x.dtype), tuple(x.shape), x.dtype == "float32", bool(x.sizes))
        for x in environment.observations
    ]

    def encode(observation: Any) -> list[np.ndarray]:
        arrays = []
        for leaf, is_nested, dtype, shape, is_float, is_categorical in plans:
            value = _find(leaf, observation) if is_nested else observation
            if is_terminal and not is_float:
                value = _nearest_inside(leaf, value)
            if type(value) is np.ndarray and value.dtype is dtype and value.shape == shape:
                stored = value.copy()  # an environment may reuse its buffer
            else:
                stored = _convert(leaf, value)
            if is_float and not is_finite(stored):
                raise InputError(leaf.name, _NOT_FINITE)
            if is_categorical:
                _check_categories(leaf, stored)
            arrays.append(stored)
        return arrays

    leaf, is_nested, dtype, shape, is_float, _ = plans[0]
    if is_nested or not is_float or len(shape) != 1 or leaf.size > _FEW_NUMBERS:
        return encode

    def encode_small_vector(value: Any) -> list[np.ndarray]:
        """A shortcut for the usual cheap environment, where these checks would slow the actor."""
        is_as_stored = type(value) is np.ndarray and value.dtype is dtype and value.shape == shape
        if is_as_stored and math.isfinite(sum(value.tolist())):
            return [value.copy()]
        return encode(value)

    return encode_small_vector


def encode_observation(environment: EnvironmentSpec, observation: Any) -> list[np.ndarray]:
    return observation_encoder(environment)(observation)


def encode_mask(environment: EnvironmentSpec, observation: Any, given: Any) -> np.ndarray | None:
    """The legal actions: `given`, or else those in the observation."""
    if given is None and environment.mask_source == "observation":
        given = observation.get(environment.mask_name) if isinstance(observation, Mapping) else None
    if given is None:
        return None
    mask = _numbers(given, MASK_KEY, [environment.actions.size])
    if mask.dtype.kind in "if" and not mask.min() >= 0:  # a mask to add to logits means the reverse
        raise InputError(MASK_KEY, f"holds {mask.min()}, but should be 1 where legal, and else 0")
    return mask != 0


def encode_reward(reward: Any) -> float:
    try:
        value = float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except (TypeError, ValueError, OverflowError):
        raise InputError("reward", f"should be one number, not {reprlib.repr(reward)}") from None
    if not abs(value) < MAX_REWARD:  # false for NaN too
        raise InputError("reward", f"is {value}, but should be finite in float32")
    return value
