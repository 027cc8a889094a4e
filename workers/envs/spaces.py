"""Converts Gymnasium spaces to their stored descriptions, or says why one is unsupported."""

import numpy as np
from gymnasium import Space, spaces

from replayforge.api_schema.actions import AnyActionSpace, ContinuousActions, DiscreteActions
from replayforge.api_schema.environment import ObservationLeaf
from replayforge.workers.runtime.errors import EnvironmentMismatch

_SMALLEST_IMAGE_SIDE = 7
_MAX_CATEGORIES = 100_000  # categories are one-hot encoded


def describe_observations(space: Space) -> list[ObservationLeaf]:
    leaves = [leaf for leaf in _leaves(space, []) if leaf.size]
    if not leaves:
        raise EnvironmentMismatch(f"the observation space {space} holds no numbers")
    return leaves


def describe_actions(space: Space) -> AnyActionSpace:
    _require_space("action_space", space)
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(count=int(space.n), start=int(space.start))
    if not isinstance(space, spaces.Box):
        raise EnvironmentMismatch(f"actions must be Discrete or Box, not {space}")
    if not np.issubdtype(space.dtype, np.floating) or not space.low.size:
        raise EnvironmentMismatch(f"Box actions must hold floats, unlike {space}; use Discrete")
    if not space.is_bounded():
        raise EnvironmentMismatch(f"Box actions need finite bounds, unlike {space}")
    return ContinuousActions(
        shape=list(space.shape),
        dtype=np.dtype(space.dtype).name,
        low=space.low.ravel().tolist(),
        high=space.high.ravel().tolist(),
    )


def _require_space(name: str, space: object) -> None:
    if not isinstance(space, Space):  # often an old Gym space, of the same name
        kind = f"{type(space).__module__}.{type(space).__name__}".removeprefix("builtins.")
        raise EnvironmentMismatch(f"{name} is a {kind}, but should come from gymnasium.spaces")


def _leaves(space: Space, path: list[str | int]) -> list[ObservationLeaf]:
    where = ".".join(["observation", *map(str, path)])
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
                    f"{where} has {sizes.sum()} categories; the limit is {_MAX_CATEGORIES}"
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
        "Discrete, MultiDiscrete and MultiBinary"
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
