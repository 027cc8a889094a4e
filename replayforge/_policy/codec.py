"""Between an environment's terms and the arrays that networks and replay use."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from replayforge._api_schema.environment import (
    MASK_KEY,
    DiscreteActions,
    Environment,
    ObservationLeaf,
)


class InputError(ValueError):
    """An observation, mask, reward or state that the policy cannot take."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field


def _numbers(value: Any, field: str, shape: list[int]) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(field, f"is ragged, but should have shape {tuple(shape)}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(field, f"should hold numbers, in shape {tuple(shape)}")
    if list(array.shape) != shape:
        raise InputError(field, f"has shape {array.shape}, but should have shape {tuple(shape)}")
    return array


def _encode_leaf(leaf: ObservationLeaf, observation: Any) -> np.ndarray:
    for key in leaf.path:
        if isinstance(observation, Mapping) and key not in observation:
            key = str(key)  # JSON has made an integer key text
        try:
            observation = observation[key]
        except (KeyError, IndexError, TypeError):
            raise InputError(leaf.name, "is missing") from None
    array = _numbers(observation, leaf.name, leaf.shape)
    if array.dtype == leaf.dtype:
        stored = array.copy()  # an environment may reuse its buffer
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            stored = array.astype(leaf.dtype)
        if leaf.dtype != "float32" and not np.array_equal(stored, array):
            raise InputError(leaf.name, f"should hold whole numbers that fit in {leaf.dtype}")
    if leaf.dtype == "float32" and not np.isfinite(stored).all():
        raise InputError(leaf.name, "holds NaN, infinity, or a number too large for float32")
    if leaf.kind == "categorical":
        offsets = stored.ravel() - leaf.starts
        if ((offsets < 0) | (offsets >= leaf.sizes)).any():
            raise InputError(leaf.name, f"is {stored.tolist()}, which is outside its space")
    return stored


def encode_observation(environment: Environment, observation: Any) -> list[np.ndarray]:
    """One checked array per leaf."""
    return [_encode_leaf(leaf, observation) for leaf in environment.observations]


def encode_mask(environment: Environment, observation: Any, given: Any) -> np.ndarray | None:
    """The legal actions: `given`, or else those in the observation."""
    if given is None and environment.mask_source == "observation":
        given = observation.get(MASK_KEY) if isinstance(observation, Mapping) else None
    if given is None:
        return None
    return _numbers(given, MASK_KEY, [environment.actions.size]) != 0


def encode_reward(reward: Any) -> float:
    try:
        value = float(np.asarray(reward).item())
    except (TypeError, ValueError, OverflowError):
        raise InputError("reward", "should be one number") from None
    if not abs(value) < 3e38:  # false for NaN too
        raise InputError("reward", f"is {value}, but should be finite in float32")
    return value


def decode_actions(environment: Environment, actions: np.ndarray) -> list[Any]:
    """From a batch of indices, or of vectors in [-1, 1], to the environment's actions."""
    space = environment.actions
    if isinstance(space, DiscreteActions):
        return (actions + space.start).tolist()
    low, high = np.array(space.low), np.array(space.high)
    scaled = np.clip(low + (actions + 1) / 2 * (high - low), low, high)
    return list(scaled.astype(space.dtype).reshape(-1, *space.shape))
