"""Builds the spaces that a spec declares, and describes them as the probe does an environment's."""

import numpy as np
from gymnasium import Space, spaces

from replayforge.api_schema.actions.structure import dotted
from replayforge.api_schema.base import composed
from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.api_schema.sections import EnvSpec
from replayforge.api_schema.sections.spaces import SpaceSpec
from replayforge.workers.envs.ignored import without_keys
from replayforge.workers.envs.spaces import describe_actions, describe_observations


def declared_spaces(spec: EnvSpec) -> tuple[SpaceSpec, SpaceSpec]:
    assert spec.observation_space and spec.action_space, "declared, or taken from the dataset"
    return spec.observation_space, spec.action_space


def build_space(space: SpaceSpec) -> Space:
    match space.type:
        case "dict":  # as a list, which keeps its order
            return spaces.Dict([(key, build_space(x)) for key, x in (space.spaces or {}).items()])
        case "discrete":
            return spaces.Discrete(space.n or len(space.labels or ()), start=_start(space).item())
        case "multi_discrete":
            nvec = np.array(space.nvec)
            return spaces.MultiDiscrete(nvec, start=np.broadcast_to(_start(space), nvec.shape))
        case "multi_binary":
            return spaces.MultiBinary(space.n or 1)
    dtype, shape = np.dtype(space.dtype or "float32"), space.box_shape
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low, high = (
        np.full(shape, limit, dtype)
        if bound is None
        else np.resize(np.clip(bound, limits.min, limits.max), shape).astype(dtype)
        for bound, limit in ((space.low, limits.min), (space.high, limits.max))
    )
    return spaces.Box(low, high, shape, dtype.type)


def describe_declared(spec: EnvSpec, rewards: RewardRange) -> EnvironmentSpec:
    """With no mask yet."""
    observations, actions = declared_spaces(spec)
    read = without_keys(build_space(observations), spec.ignore_observations)
    leaves, labels = describe_observations(read), _labels("observation", observations)
    for leaf in leaves:
        leaf.labels = labels.get(leaf.name, [])
    return EnvironmentSpec(
        observations=leaves,
        columns=observations.columns,
        actions=describe_actions(build_space(actions)),
        action_labels=_labels("action", actions),
        frame_stack=spec.frame_stack,
        rewards=rewards,
    )


def _start(space: SpaceSpec) -> np.ndarray:
    return np.array(space.start or 0)


def _labels(root: str, space: SpaceSpec) -> dict[str, list[str]]:
    return {
        dotted(root, path): [composed(label.strip()) for label in leaf.labels]
        for path, leaf in space.leaves()
        if leaf.labels
    }
