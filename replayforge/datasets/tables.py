"""From the arrays of an `.npz` or an HDF5 file to one table of transitions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replayforge.datasets import boundaries, layouts
from replayforge.datasets.names import read_named
from replayforge.datasets.source import NUMBERS, Findings, SourceArray
from replayforge.datasets.stored import Arrays
from replayforge.datasets.transitions import check_table, episode_ends, has_next


def read_table(arrays: Sequence[SourceArray], findings: Findings) -> Arrays:
    if indices := _trajectory_indices(arrays):
        # `imitation` sets `terminal` at a time limit too.
        arrays = [replace(a, name="dones") if a.name == "terminal" else a for a in arrays]
    table, unused = read_named(arrays)
    if "actions" in table:
        spellings = {array.name for array in arrays}
        if "episode_ids" in table and (ids := table["episode_ids"]).dtype.kind in "SU":
            table["episode_ids"] = np.unique(ids, return_inverse=True)[1].reshape(ids.shape)
        if indices:
            unused.remove(indices)
            layouts.split_trajectories(table, indices.read())
        is_from_sb3 = spellings >= {"dones", "timeouts"} and "terminations" not in table
        _find_episodes(table, unused, findings)
        if spellings >= {"terminals", "timeouts"} and "terminations" not in spellings:
            boundaries.refuse_terminal_timeouts(table)
        actions, doubts = table["actions"], findings.doubts
        doubts.scaled_actions = bool(is_from_sb3 and actions.min() >= -1 and actions.max() <= 1)
        doubts.unmarked_time_limits = not has_next(table) and "truncations" not in table
    findings.unused_arrays.update(array.name for array in unused)
    return table


def _trajectory_indices(arrays: Sequence[SourceArray]) -> SourceArray | None:
    """The `indices` of a file in `imitation`'s layout."""
    lengths = {array.name: array.shape[0] for array in arrays if array.shape}
    if not lengths.keys() >= {"obs", "acts", "indices"}:
        return None
    indices = next(array for array in arrays if array.name == "indices")
    fits = indices.shape == (lengths["obs"] - lengths["acts"] - 1,)
    return indices if fits and indices.dtype.kind in NUMBERS else None


def _find_episodes(table: Arrays, unused: list[SourceArray], findings: Findings) -> None:
    """Leaves an entry for each step, with no marks but `terminations` and `truncations`."""
    envs = layouts.count_envs(table)
    entries = check_table(layouts.flattened(table) if envs > 1 else table)
    if table.keys() >= {"dones", "rewards"}:
        findings.skipped_steps["unfilled"] = envs * layouts.drop_unfilled(table)
    order = np.arange(envs * len(table["actions"])).reshape(-1, envs).T.ravel()
    if envs > 1:
        layouts.join_envs(table)
    is_first = order < envs  # of an environment's steps
    resets = layouts.reset_steps(table, is_first)
    is_sure = boundaries.marks_every_end(table)
    boundaries.merge_marks(table, is_first)
    ends = episode_ends(table) | resets
    for array in unused:
        boundaries.refuse_unread_ends(array, ends, order, entries, is_sure)
    if resets.any():
        findings.skipped_steps["autoreset"] = int(resets.sum())
        for name, values in table.items():
            table[name] = values[~resets]
