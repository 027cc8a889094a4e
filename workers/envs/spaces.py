"""Converts Gymnasium spaces to their stored descriptions, or says why one is unsupported."""

import math
import textwrap
from collections import Counter

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from replayforge.api_schema.actions import (
    ActionArray,
    ActionGroup,
    ActionPart,
    AnyActionSpace,
    ContinuousActions,
    DiscreteActions,
    StructuredActions,
)
from replayforge.api_schema.actions.structure import ArrayType, Path, dotted
from replayforge.api_schema.environment import ObservationLeaf
from replayforge.workers.runtime.errors import EnvironmentMismatch

_SMALLEST_IMAGE_SIDE = 7
_MAX_CATEGORIES = 100_000  # categories are one-hot encoded
MAX_BOX_OPTIONS = 32  # an integer Box's element with more values is an amount
_MAX_CHOICES = 10_000
_MAX_ACTION_SIZE = 1_000_000
_MAX_WHOLE_VALUES = 10_000_000  # float32 tells this many bins of [-1, 1] apart
_MAX_WHOLE_BOUND = 1e15  # exact in float64
_MAX_FLOAT_BOUND = 1e30  # beyond it, a bound stands for infinity


def describe_observations(space: Space) -> list[ObservationLeaf]:
    leaves = [leaf for leaf in _leaves(space, []) if leaf.size]
    if not leaves:
        raise EnvironmentMismatch(f"the observation space {space} holds no numbers")
    return leaves


def describe_actions(space: Space) -> AnyActionSpace:
    _require_space("action_space", space)
    root = _action_part(space, ())
    names = [dotted("action", path) for path, _ in root.arrays()]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise EnvironmentMismatch(f"two parts of the action are both named {repeated[0]}")
    actions = StructuredActions.of(root)
    if not actions.size:
        raise EnvironmentMismatch(f"the action space {_shown(space)} holds no numbers")
    _require_at_most(_MAX_CHOICES, len(actions.choices), "the action", "choices")
    _require_at_most(_MAX_ACTION_SIZE, actions.size, "the action", "options and amounts")
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(count=int(space.n), start=int(space.start))
    if isinstance(root, ActionArray) and not root.is_whole:
        return ContinuousActions(shape=root.shape, dtype=root.dtype, low=root.low, high=root.high)
    return actions


def _action_part(space: Space, path: Path) -> ActionPart:
    where = dotted("action", path)
    _require_space(f"the space of {where}", space)
    match space:
        case spaces.Dict():
            if not all(isinstance(key, str | int) for key in space):
                raise EnvironmentMismatch(f"{where} has Dict keys that are not text")
            parts = [_action_part(space[key], (*path, key)) for key in space]
            return ActionGroup(type="dict", keys=list(space), parts=parts)
        case spaces.Tuple():
            parts = [_action_part(part, (*path, i)) for i, part in enumerate(space)]
            return ActionGroup(type="tuple", keys=list(range(len(parts))), parts=parts)
        case spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary() | spaces.Box():
            return _action_array(space, where)
    raise EnvironmentMismatch(
        f"{where} is a {type(space).__name__}; actions may nest Dict and Tuple over Box, "
        "Discrete, MultiDiscrete and MultiBinary"
    )


def _action_array(space: Space, where: str) -> ActionArray:
    shape, dtype = list(space.shape or ()), np.dtype(space.dtype)
    if not (size := math.prod(shape)):
        raise EnvironmentMismatch(f"{where} holds no numbers: it is {_shown(space)}")
    _require_at_most(_MAX_ACTION_SIZE, size, where, "elements")
    kind, low, high = _bounds(space, where)
    low, high = (np.broadcast_to(x, shape).astype(np.float64).ravel() for x in (low, high))
    is_whole = dtype.kind != "f"
    if max(-low.min(), high.max()) > (limit := _MAX_WHOLE_BOUND if is_whole else _MAX_FLOAT_BOUND):
        raise EnvironmentMismatch(
            f"{where} needs bounds within ±{limit:.0e}, unlike {_shown(space)}; give the range "
            "that the agent should try"
        )
    options = high - low + 1 if is_whole else np.zeros(size)
    if kind == "box":
        advice = "; count in larger units, or use a Box of floats"
        _require_at_most(_MAX_WHOLE_VALUES, int(options.max()), where, "values", advice)
        options[options > MAX_BOX_OPTIONS] = 0
    return ActionArray(
        type=kind,
        shape=shape,
        dtype=dtype.name,
        low=low.tolist(),
        high=high.tolist(),
        options=options.astype(np.int64).tolist(),
    )


def _bounds(space: Space, where: str) -> tuple[ArrayType, ArrayLike, ArrayLike]:
    match space:
        case spaces.Discrete():
            return "discrete", space.start, float(space.start) + space.n - 1.0
        case spaces.MultiDiscrete():
            return "multi_discrete", space.start, space.start + (space.nvec - 1.0)
        case spaces.MultiBinary():
            return "multi_binary", 0, 1
        case spaces.Box() if space.is_bounded():
            return "box", space.low, space.high
    raise EnvironmentMismatch(f"Box actions need finite bounds, but {where} is {_shown(space)}")


def _require_at_most(limit: int, count: int, where: str, things: str, advice: str = "") -> None:
    if count > limit:
        raise EnvironmentMismatch(f"{where} has {count:,} {things}; the limit is {limit:,}{advice}")


def _shown(space: Space) -> str:
    return textwrap.shorten(str(space), 200)


def _require_space(name: str, space: object) -> None:
    if not isinstance(space, Space):  # often an old Gym space, of the same name
        kind = f"{type(space).__module__}.{type(space).__name__}".removeprefix("builtins.")
        raise EnvironmentMismatch(f"{name} is a {kind}, but should come from gymnasium.spaces")


def _leaves(space: Space, path: list[str | int]) -> list[ObservationLeaf]:
    where = ".".join(["observation", *map(str, path)])
    key_name = ".".join(map(str, path))
    advice = f"; to leave it out, set env.ignore_observations: [{key_name}]" if path else ""
    _require_space(f"the space of {where}", space)
    match space:
        case spaces.Dict():
            if not all(isinstance(key, str | int) for key in space):
                raise EnvironmentMismatch(f"{where} has Dict keys that are not text")
            return [leaf for key in space for leaf in _leaves(space[key], [*path, key])]
        case spaces.Tuple():
            return [leaf for i, part in enumerate(space) for leaf in _leaves(part, [*path, i])]
        case spaces.Box():
            return [_describe_box(space, path)]
        case spaces.MultiBinary():
            return [_describe_box(spaces.Box(0, 1, space.shape, np.uint8), path)]
        case spaces.Discrete() | spaces.MultiDiscrete():
            sizes = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            if sizes.sum() > _MAX_CATEGORIES:
                raise EnvironmentMismatch(
                    f"{where} has {sizes.sum()} categories; the limit is {_MAX_CATEGORIES}{advice}"
                )
            leaf = ObservationLeaf(
                path=path,
                kind="categorical",
                shape=list(sizes.shape),
                dtype="int32",
                sizes=sizes.ravel().tolist(),
                starts=np.ravel(space.start).tolist(),
            )
            return [leaf]
    raise EnvironmentMismatch(
        f"{where} is a {type(space).__name__}; observations may nest Dict and Tuple over Box, "
        f"Discrete, MultiDiscrete and MultiBinary{advice}"
    )


def _describe_box(space: spaces.Box, path: list[str | int]) -> ObservationLeaf:
    shape = list(space.shape)
    is_bytes = space.dtype in (np.uint8, np.bool_)
    leaf = ObservationLeaf(
        path=path, kind="vector", shape=shape, dtype="uint8" if is_bytes else "float32"
    )
    if is_bytes and leaf.size:
        leaf.scale = 1 / max(float(space.high.max()), 1.0)
    if len(shape) in (3, 4):  # a fourth, leading axis holds stacked frames
        channels_first = shape[-3] < min(shape[-2:])
        sides = shape[-2:] if channels_first else shape[-3:-1]
    elif len(shape) == 2 and is_bytes:
        channels_first, sides = False, shape
    else:
        return leaf
    if leaf.size and min(sides) >= _SMALLEST_IMAGE_SIDE:
        leaf.kind, leaf.channels_first = "image", channels_first
        if space.high.max() == 255:
            leaf.scale = 1 / 255
    return leaf
