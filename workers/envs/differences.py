"""Checks that an environment built with other arguments still fits a policy."""

from collections.abc import Sequence

import gymnasium
import numpy as np

from replayforge.api_schema.actions.structure import ActionArray, dotted
from replayforge.api_schema.environment import EnvironmentSpec, ObservationLeaf
from replayforge.workers.envs.ignored import without_keys
from replayforge.workers.envs.masks import find_mask
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.runtime.errors import EnvironmentMismatch

_LAYOUT = {"path", "kind", "shape", "dtype", "sizes", "starts"}  # an observation's bounds may move
_ROUNDING = 1e-4  # of an amount's range, as a log may round it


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


def fitted_to(env: gymnasium.Env, declared: EnvironmentSpec) -> EnvironmentSpec:
    """The spaces of a policy that had no Python environment, with this one's masks.

    Its actions must be among the environment's. Observations are checked at each step.
    """
    actions = describe_actions(env.action_space)
    theirs = actions.arrays
    for path, ours in declared.actions.arrays.items():
        other = theirs.get(path) if len(theirs) == len(declared.actions.arrays) else None
        if other is None or not _lies_within(
            ours, other, dotted("action", path) in declared.action_labels
        ):
            raise EnvironmentMismatch(
                f"the policy's {dotted('action', path)}, from {ours.low} to {ours.high}, does not "
                f"fit the action space {env.action_space}"
            )
    fitted = declared.model_copy(update={"mask_source": None})
    if fitted.actions.choices == actions.choices != ():
        find_mask(env, fitted, 0)
    return fitted


def describe_numbering(declared: EnvironmentSpec) -> str | None:
    """Which number of a Python environment each label is taken for, if there are labels."""
    numberings = [
        f"in {name}, "
        + ", ".join(f"{label!r} is {number}" for number, label in enumerate(labels[:10]))
        for name, labels in declared.labels.items()
    ]
    advice = "If the environment numbers them otherwise, give their order at upload, with --labels."
    return (
        f"Labels are numbered in order: {'; '.join(numberings)}. {advice}" if numberings else None
    )


def _lies_within(ours: ActionArray, theirs: ActionArray, is_labelled: bool) -> bool:
    """Labels stand for options by their order, so none may be missing."""
    if ours.shape != theirs.shape or (theirs.is_whole and not ours.is_whole):
        return False
    if is_labelled:
        return ours.options == theirs.options and ours.low == theirs.low
    slack = _ROUNDING * np.subtract(theirs.high, theirs.low)
    return bool(((ours.low >= theirs.low - slack) & (ours.high <= theirs.high + slack)).all())


def _layout(leaves: list[ObservationLeaf]) -> list[dict[str, object]]:
    return [leaf.model_dump(include=_LAYOUT) for leaf in leaves]
