"""Finds an environment's action mask, in `info`, the observation or a method, and reads it."""

import inspect
from collections.abc import Iterator, Mapping
from itertools import compress, pairwise
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.environment import MASK_NAMES, EnvironmentSpec
from replayforge.policy import codec
from replayforge.policy.masks import MaskEncoder
from replayforge.workers.envs.build import wrapper_chain
from replayforge.workers.envs.results import describe_failure, read_reset
from replayforge.workers.runtime.errors import EnvironmentMismatch, EnvironmentUnavailable

_DISABLE_HINT = "or set agent.action_masks to false"
_WRAPPER_TRIALS = 100  # random actions that show whether a wrapper remaps choices

Source = Literal["info", "observation", "method"]


class MaskReader:
    def __init__(self, env: gymnasium.Env, environment: EnvironmentSpec) -> None:
        self._env, self._environment = env, environment
        self._encoder = MaskEncoder(environment)
        self._owner: gymnasium.Env | None = None  # found late: `reset` may define the method

    def read(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray:
        environment, name = self._environment, self._environment.mask_name
        source, given = environment.mask_source, None
        if source == "info":
            given = info.get(name)
        elif source == "method":
            given = self._call(name)
        mask = self._encoder.encode(observation, given)
        if mask is None:
            raise codec.InputError(name, f"is missing from {source}, though reset gave one")
        return mask

    def _call(self, name: str) -> Any:
        if self._owner is None:
            self._owner = next(
                (x for x in wrapper_chain(self._env) if _provides_mask(x, name)), None
            )
        if self._owner is None:
            raise codec.InputError(
                f"{name}()", "is missing, though the environment had it at first"
            )
        method = getattr(self._owner, name)
        mask = method() if callable(method) else method
        if mask is None:
            raise codec.InputError(f"{name}()", f"returned None; return a mask, {_DISABLE_HINT}")
        return mask


def may_have_mask(actions: ActionSpace) -> bool:
    """A user may mask any whole numbers, though those with many values are amounts."""
    return any(array.is_whole for array in actions.arrays.values())


def find_mask(env: gymnasium.Env, environment: EnvironmentSpec, seed: int) -> None:
    """Resets `env`, and sets `environment.mask_source` and `mask_name` if it has a mask."""
    layers = wrapper_chain(env)
    try:
        observation, info = read_reset(env.reset(seed=seed))
        found = list(_mask_candidates(layers, observation, info))
        action_depth = next(
            (i for i, x in enumerate(layers) if found and _changes_choices(x, environment.actions)),
            None,
        )
    except (Exception, SystemExit) as error:
        raise EnvironmentUnavailable(f"reset failed: {describe_failure(error)}") from error
    if found and not environment.actions.maskable:
        raise EnvironmentMismatch(
            f"the environment has an {found[0][1]}, but {env.action_space} has so many values that "
            f"it is an amount, which takes no mask; use Discrete or MultiDiscrete, {_DISABLE_HINT}"
        )
    for source, name, depth in found:
        if action_depth is None or depth <= action_depth:
            environment.mask_source, environment.mask_name = source, name
            return
    if action_depth is not None:
        raise EnvironmentMismatch(
            f"the wrapper {type(layers[action_depth]).__name__} changes the actions, so the "
            f"{found[0][1]} from below it does not describe them; give the wrapper an "
            f"action_masks() method, {_DISABLE_HINT}"
        )
    _refuse_hidden_mask(layers)


def refuse_late_mask(info: Mapping[str, Any]) -> None:
    """Raises if a step's `info` has a mask, where `find_mask` found none after `reset`."""
    for name in MASK_NAMES:
        if name in info:
            raise EnvironmentMismatch(
                f"step's info has an {name}, but reset's has none; add it there, {_DISABLE_HINT}"
            )


def _mask_candidates(
    layers: list[gymnasium.Env], observation: Any, info: Mapping[str, Any]
) -> Iterator[tuple[Source, str, int]]:
    """Possible masks, best first, each with the depth of the outermost layer that may make it."""
    last = len(layers) - 1
    # Gymnasium's own wrappers pass a mask on as it is.
    reset_depth = next((i for i, x in enumerate(layers) if _is_user_defined(x, "reset")), last)
    observation_depth = next(
        (i for i, x in enumerate(layers) if isinstance(x, gymnasium.ObservationWrapper)), last
    )
    for name in MASK_NAMES:
        if isinstance(observation, Mapping) and name in observation:
            yield "observation", name, min(reset_depth, observation_depth)
    methods: list[tuple[Source, str, int]] = [
        ("method", name, depth)
        for depth, layer in enumerate(layers)
        for name in reversed(MASK_NAMES)  # sb3-contrib's name first
        if _provides_mask(layer, name)
    ]
    in_info: list[tuple[Source, str, int]] = [
        ("info", name, reset_depth) for name in MASK_NAMES if name in info
    ]
    yield from sorted(in_info + methods, key=lambda candidate: candidate[2])


def _provides_mask(layer: gymnasium.Env, name: str) -> bool:
    """Whether `name` is a method without arguments, or an attribute that holds a mask."""
    is_defined = inspect.getattr_static(layer, name, None) is not None
    # An attribute that a wrapper's `__getattr__` forwards belongs to an inner layer.
    if not is_defined and (isinstance(layer, gymnasium.Wrapper) or not hasattr(layer, name)):
        return False
    member = getattr(layer, name)
    if not callable(member):
        return isinstance(member, np.ndarray | list | tuple | Mapping)
    try:
        inspect.signature(member).bind()
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        return True
    return True


def _is_user_defined(layer: gymnasium.Env, method: str) -> bool:
    return not getattr(layer, method).__module__.startswith("gymnasium.")


def _changes_choices(layer: gymnasium.Env, actions: ActionSpace) -> bool:
    """`actions` describes the outermost layer. Those between it and `layer` change nothing."""
    if not isinstance(layer, gymnasium.Wrapper):
        return False
    if layer.action_space != layer.env.action_space:
        return True
    if not isinstance(layer, gymnasium.ActionWrapper):
        return False
    if isinstance(layer, gymnasium.wrappers.StickyAction):  # repeats actions, but remaps none
        return False
    if actions.kind == "discrete":
        tried = np.arange(actions.mask_size)
    else:
        tried = actions.sample(np.random.default_rng(0), _WRAPPER_TRIALS, None)
    is_choice = [count > 0 for array in actions.arrays.values() for count in array.options]
    return any(
        any(compress(actions.flatten(action) != actions.flatten(layer.action(action)), is_choice))
        for action in actions.decode(tried)
    )


def _refuse_hidden_mask(layers: list[gymnasium.Env]) -> None:
    for outer, inner in pairwise(layers):
        space = getattr(inner, "observation_space", None)
        for name in MASK_NAMES:
            if isinstance(space, spaces.Dict) and name in space.spaces:
                raise EnvironmentMismatch(
                    f"the wrapper {type(outer).__name__} takes {name} out of the observation; "
                    f"leave the wrapper out, since Dict observations work as they are, "
                    f"{_DISABLE_HINT}"
                )
