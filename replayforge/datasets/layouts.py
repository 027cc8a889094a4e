"""Converts the array layouts of other RL libraries to one entry per step, in time order."""

import numpy as np

from replayforge.datasets.limits import BadDataset
from replayforge.datasets.stored import Arrays
from replayforge.datasets.transitions import (
    FLAGS,
    as_flag,
    count_actions,
    discontinuities,
    has_next_observations,
    is_mask,
    is_observation,
)


def split_trajectories(table: Arrays, indices: np.ndarray) -> None:
    """Converts the `imitation` library's trajectories to transitions, in place.

    Each episode has one observation more than actions, and one terminal flag.
    `indices` says at which step each episode but the first begins.
    """
    steps = count_actions(table)
    lengths = np.diff(indices, prepend=0, append=steps)
    if not ((lengths > 0) & (lengths == np.floor(lengths))).all():
        raise BadDataset(f"indices should be whole numbers that rise from 1 to {steps - 1} at most")
    episode = np.repeat(np.arange(len(lengths)), lengths.astype(np.int64))
    before = np.arange(steps) + episode
    is_last = np.diff(episode, append=len(lengths)) > 0
    for name, array in list(table.items()):
        per_observation = is_observation(name) or is_mask(name)
        if per_observation and array.shape[:1] == (steps + len(lengths),):
            table[name], table[f"next_{name}"] = array[before], array[before + 1]
        elif name in FLAGS and array.shape == lengths.shape:
            table[name] = as_flag(table, name, len(lengths))[episode] & is_last
    table["episode_ids"] = episode


def count_envs(table: Arrays) -> int:
    """The number of environments if all arrays are `[steps, environments, ...]`, and else 1."""
    leading = {array.shape[:2] for array in table.values()}
    has_scalars = table.keys() & {"rewards", *FLAGS}
    shape = leading.pop()
    return shape[1] if has_scalars and not leading and len(shape) == 2 else 1


def flattened(table: Arrays) -> Arrays:
    """The table with the two leading axes of each array merged."""
    return {name: a.reshape(len(a) * a.shape[1], *a.shape[2:]) for name, a in table.items()}


def drop_unfilled(table: Arrays) -> int:
    """Drops the rows of zeros that end a partly filled replay buffer. Returns their number."""
    is_filled = np.any([array.any(axis=tuple(range(1, array.ndim))) for array in table.values()], 0)
    if unfilled := int(is_filled[::-1].argmax()):
        table.update({name: array[:-unfilled] for name, array in table.items()})
    return unfilled


def join_envs(table: Arrays) -> None:
    """Reshapes `[steps, environments, ...]` in place, with each environment's steps together."""
    steps, envs = next(iter(table.values())).shape[:2]
    advice = "join the episodes along the first axis, without padding, and flag their last steps"
    if not has_next_observations(table):
        raise BadDataset(
            f"the arrays have two leading axes, ({steps}, {envs}), and no next_observations to "
            f"show which is time; add it, or {advice}"
        )
    gaps_along_second_axis = discontinuities(flattened(table))
    for name, array in table.items():
        table[name] = array.swapaxes(0, 1).reshape(steps * envs, *array.shape[2:])
    # Refuse only if time is clearly the second axis: small discrete observations match by chance.
    if (~gaps_along_second_axis).sum() > 2 * (~discontinuities(table)).sum() + envs:
        raise BadDataset(f"the arrays have a row for each episode or environment; {advice}")


def autoreset_steps(table: Arrays, is_first: np.ndarray) -> np.ndarray:
    """Flags the steps that a Gymnasium vector environment spent on a reset.

    Such a step follows every episode end, leads from the final observation to the next episode's
    first, and has no reward. `is_first` flags the first step of each environment.
    """
    count = len(is_first)
    none = np.zeros(count, bool)
    if not (
        has_next_observations(table) and table.keys() >= {"rewards", "terminations", "truncations"}
    ):
        return none
    ends = as_flag(table, "terminations", count) | as_flag(table, "truncations", count)
    after_end = np.append(False, ends[:-1]) & ~is_first
    fits = np.append(False, ~discontinuities(table)) & (table["rewards"].ravel() == 0) & ~ends
    if not (after_end.any() and fits[after_end].all() and table["rewards"].any()):
        return none
    # An episode may truly begin where the last one ended, but hardly at a new point each time.
    observations = [table[name][after_end] for name in filter(is_observation, table)]
    vary = any(values.dtype.kind == "f" and (values != values[0]).any() for values in observations)
    return after_end if vary or is_first.sum() > 1 else none
