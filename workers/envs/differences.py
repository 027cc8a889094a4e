"""Checks that an environment built with other arguments still fits a policy."""

from collections.abc import Sequence

import gymnasium

from replayforge.api_schema.environment import EnvironmentSpec, ObservationLeaf
from replayforge.workers.envs.ignored import without_keys
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.runtime.errors import EnvironmentMismatch

_LAYOUT = {"path", "kind", "shape", "dtype", "sizes", "starts"}  # an observation's bounds may move


def require_same_spaces(
    env: gymnasium.Env, trained_in: EnvironmentSpec, ignored: Sequence[str] = ()
) -> None:
    """`ignored` is `env.ignore_observations`."""
    if describe_actions(env.action_space).model_dump() != trained_in.actions.model_dump():
        raise EnvironmentMismatch(
            f"the action space is now {env.action_space}, which differs from that of training"
        )
    leaves = describe_observations(without_keys(env.observation_space, ignored))
    if _layout(leaves) != _layout(trained_in.observations):
        shapes = ", ".join(f"{leaf.name} {tuple(leaf.shape)}" for leaf in trained_in.observations)
        raise EnvironmentMismatch(
            f"the observation space is now {env.observation_space}, which differs from that of "
            f"training: {shapes}"
        )


def _layout(leaves: list[ObservationLeaf]) -> list[dict[str, object]]:
    return [leaf.model_dump(include=_LAYOUT) for leaf in leaves]
