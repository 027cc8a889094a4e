"""Builds one table of transitions from the arrays of an `.npz` or HDF5 file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replayforge.datasets import boundaries, layouts
from replayforge.datasets.array_names import read_known_arrays
from replayforge.datasets.limits import BadDataset
from replayforge.datasets.source import NUMERIC_KINDS, ReadReport, SourceArray
from replayforge.datasets.stored import Arrays
from replayforge.datasets.transitions import (
    check_table,
    count_actions,
    episode_ends,
    has_next_observations,
    is_action,
)


def read_table(arrays: Sequence[SourceArray], report: ReadReport) -> Arrays:
    if indices := _trajectory_indices(arrays):
        # The `imitation` library sets `terminal` at a time limit too.
        arrays = [replace(a, name="dones") if a.name == "terminal" else a for a in arrays]
    table, unused = read_known_arrays(arrays)
    if any(map(is_action, table)):
        source_names = {array.name for array in arrays}
        if source_names >= {"is_first", "is_last"} and not has_next_observations(table):
            raise BadDataset(
                "is_first and is_last mean one entry for each observation, and tools differ on "
                "whether an entry's action comes before it (Dreamer) or after it (RLDS); save one "
                "entry for each step, with next_observations"
            )
        if "episode_ids" in table and (ids := table["episode_ids"]).dtype.kind in "SU":
            table["episode_ids"] = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
        if indices:
            unused.remove(indices)
            layouts.split_trajectories(table, indices.read())
        is_from_sb3 = source_names >= {"dones", "timeouts"} and "terminations" not in table
        _find_episodes(table, unused, report)
        if source_names >= {"terminals", "timeouts"} and "terminations" not in source_names:
            boundaries.check_terminals_exclude_timeouts(table)
        actions, ambiguities = table.get("actions"), report.ambiguities
        ambiguities.scaled_actions = bool(
            is_from_sb3 and actions is not None and actions.min() >= -1 and actions.max() <= 1
        )
        ambiguities.unmarked_time_limits = (
            not has_next_observations(table) and "truncations" not in table
        )
    report.unused_arrays.update(array.name for array in unused)
    return table


def _trajectory_indices(arrays: Sequence[SourceArray]) -> SourceArray | None:
    """The `indices` of a file in `imitation`'s layout."""
    lengths = {array.name: array.shape[0] for array in arrays if array.shape}
    if not lengths.keys() >= {"obs", "acts", "indices"}:
        return None
    indices = next(array for array in arrays if array.name == "indices")
    fits = indices.shape == (lengths["obs"] - lengths["acts"] - 1,)
    return indices if fits and indices.dtype.kind in NUMERIC_KINDS else None


def _find_episodes(table: Arrays, unused: list[SourceArray], report: ReadReport) -> None:
    """Rewrites `table` to one entry per step, with ends in `terminations` and `truncations`."""
    envs = layouts.count_envs(table)
    entries = check_table(layouts.flattened(table) if envs > 1 else table)
    if table.keys() >= {"dones", "rewards"}:
        report.skipped_steps["unfilled"] = envs * layouts.drop_unfilled(table)
    order = np.arange(envs * count_actions(table)).reshape(-1, envs).T.ravel()
    if envs > 1:
        layouts.join_envs(table)
    is_first = order < envs  # each environment's first step
    resets = layouts.autoreset_steps(table, is_first)
    has_boundaries = boundaries.has_complete_boundaries(table)
    boundaries.merge_boundaries(table, is_first)
    ends = episode_ends(table) | resets
    for array in unused:
        boundaries.check_unused_array(array, ends, order, entries, has_boundaries)
    if resets.any():
        report.skipped_steps["autoreset"] = int(resets.sum())
        for name, values in table.items():
            table[name] = values[~resets]
