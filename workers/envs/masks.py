"""Finds where an environment says which actions are legal, and reads that."""

import inspect
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from replayforge.api_schema.environment import MASK_NAMES, EnvironmentSpec
from replayforge.policy import codec
from replayforge.workers.envs.build import layers_of
from replayforge.workers.envs.results import cause_of, read_reset
from replayforge.workers.runtime.errors import EnvironmentMismatch, EnvironmentUnavailable

_OR_IGNORE = "or set agent.action_masks to false"

Source = Literal["info", "observation", "method"]


class MaskReader:
    def __init__(self, env: gymnasium.Env, environment: EnvironmentSpec) -> None:
        self._env, self._environment = env, environment
        self._owner: gymnasium.Env | None = None  # of the method, which `reset` may define

    def read(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray:
        environment, name = self._environment, self._environment.mask_name
        source, given = environment.mask_source, None
        if source == "info":
            given = info.get(name)
        elif source == "method":
            given = self._call(name)
        mask = codec.encode_mask(environment, observation, given)
        if mask is None:
            raise codec.InputError(name, f"is missing from {source}, though reset gave one")
        return mask

    def _call(self, name: str) -> Any:
        if self._owner is None:
            self._owner = next((x for x in layers_of(self._env) if _offers(x, name)), None)
        if self._owner is None:
            raise codec.InputError(f"{name}()", "is gone, though the run began with it")
        method = getattr(self._owner, name)
        mask = method() if callable(method) else method
        if mask is None:
            raise codec.InputError(f"{name}()", f"returned None; return a mask, {_OR_IGNORE}")
        return mask


def find_mask(env: gymnasium.Env, environment: EnvironmentSpec, seed: int) -> None:
    """Resets `env`, and notes in `environment` where its mask comes from, if it has one."""
    layers = layers_of(env)
    try:
        observation, info = read_reset(env.reset(seed=seed))
        found = list(_candidates(layers, observation, info))
        changer = next((i for i, x in enumerate(layers) if found and _changes_actions(x)), None)
    except Exception as error:
        raise EnvironmentUnavailable(f"reset failed: {cause_of(error)}") from error
    for source, name, depth in found:
        if changer is None or depth <= changer:
            environment.mask_source, environment.mask_name = source, name
            return
    if changer is not None:
        raise EnvironmentMismatch(
            f"the wrapper {type(layers[changer]).__name__} changes the actions, so the "
            f"{found[0][1]} from below it does not describe them; give the wrapper an "
            f"action_masks() method, {_OR_IGNORE}"
        )
    _refuse_hidden_mask(layers)


def refuse_late_mask(info: Mapping[str, Any]) -> None:
    """For the steps of an environment in which `find_mask` found none."""
    for name in MASK_NAMES:
        if name in info:
            raise EnvironmentMismatch(
                f"step's info has an {name}, but reset's has none; add it there, {_OR_IGNORE}"
            )


def _candidates(
    layers: list[gymnasium.Env], observation: Any, info: Mapping[str, Any]
) -> Iterator[tuple[Source, str, int]]:
    """Best first, each with the index of the outermost layer that may have made it."""
    last = len(layers) - 1
    # Gymnasium's own wrappers pass a mask on as it is.
    resetter = next((i for i, x in enumerate(layers) if _is_own(x, "reset")), last)
    observer = next(
        (i for i, x in enumerate(layers) if isinstance(x, gymnasium.ObservationWrapper)), last
    )
    for name in MASK_NAMES:
        if isinstance(observation, Mapping) and name in observation:
            yield "observation", name, min(resetter, observer)
    methods: list[tuple[Source, str, int]] = [
        ("method", name, depth)
        for depth, layer in enumerate(layers)
        for name in reversed(MASK_NAMES)  # sb3-contrib's name first
        if _offers(layer, name)
    ]
    in_info: list[tuple[Source, str, int]] = [
        ("info", name, resetter) for name in MASK_NAMES if name in info
    ]
    yield from sorted(in_info + methods, key=lambda candidate: candidate[2])


def _offers(layer: gymnasium.Env, name: str) -> bool:
    """A method that needs no argument, or a property or attribute that holds the mask."""
    is_defined = inspect.getattr_static(layer, name, None) is not None
    # What a wrapper's `__getattr__` passes on from below is not its own.
    if not is_defined and (isinstance(layer, gymnasium.Wrapper) or not hasattr(layer, name)):
        return False
    member = getattr(layer, name)
    if not callable(member):
        return isinstance(member, np.ndarray | list | tuple)
    try:
        inspect.signature(member).bind()
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        return True
    return True


def _is_own(layer: gymnasium.Env, method: str) -> bool:
    return not getattr(layer, method).__module__.startswith("gymnasium.")


def _changes_actions(layer: gymnasium.Env) -> bool:
    if not isinstance(layer, gymnasium.Wrapper):
        return False
    space = layer.action_space
    if space != layer.env.action_space:
        return True
    if not isinstance(layer, gymnasium.ActionWrapper) or not isinstance(space, spaces.Discrete):
        return False
    if isinstance(layer, gymnasium.wrappers.StickyAction):  # it keeps their meaning
        return False
    actions = range(space.start, space.start + space.n)
    return any(layer.action(action) != action for action in actions)


def _refuse_hidden_mask(layers: list[gymnasium.Env]) -> None:
    for outer, inner in pairwise(layers):
        space = getattr(inner, "observation_space", None)
        for name in MASK_NAMES:
            if isinstance(space, spaces.Dict) and name in space.spaces:
                raise EnvironmentMismatch(
                    f"the wrapper {type(outer).__name__} takes {name} out of the observation; "
                    f"leave the wrapper out, since Dict observations work as they are, {_OR_IGNORE}"
                )
