"""Finds where episodes end, from whichever arrays of a file mark that."""

import math
import re

import numpy as np

from replayforge.datasets.limits import BadDataset
from replayforge.datasets.source import NUMERIC_KINDS, SourceArray
from replayforge.datasets.stored import Arrays
from replayforge.datasets.transitions import as_flag, count_actions, has_next_observations

_BOUNDARY_ARRAYS = ("dones", "episode_starts", "episode_ids")
_BOUNDARY_NAME = re.compile(
    r"(?<![a-z])(done|term|trunc|time.?(out|limit)|reset|finish|episode|traj|step.?type|boundar"
    r"|(end|ended|last|first|start|over)s?(?![a-z]))",
    re.IGNORECASE,
)


def has_complete_boundaries(table: Arrays) -> bool:
    """Whether the arrays can show both terminations and truncations."""
    flags = {"terminations", "truncations"}
    return (
        has_next_observations(table)
        or table.keys() >= flags
        or not table.keys().isdisjoint(_BOUNDARY_ARRAYS)
    )


def merge_boundaries(table: Arrays, is_first: np.ndarray) -> None:
    """Replaces `dones`, `episode_starts` and `episode_ids` by `terminations` and `truncations`.

    An end that is not known to be a termination is a truncation. `is_first` flags each
    environment's first step.
    """
    if table.keys().isdisjoint(_BOUNDARY_ARRAYS) and is_first.sum() == 1:
        return
    count = len(is_first)
    terminated, truncated = (as_flag(table, x, count) for x in ("terminations", "truncations"))
    done = as_flag(table, "dones", count)
    if "dones" in table and "terminations" not in table:
        if "truncations" in table or not done.any():
            terminated = table["terminations"] = done & ~truncated
    elif "truncations" in table and (invalid := done & ~terminated & ~truncated).any():
        raise BadDataset(
            f"dones ends an episode at entry {invalid.argmax()}, where neither terminations nor "
            "truncations does; correct them, or leave dones out"
        )
    ends = done
    ends[:-1] |= (is_first | as_flag(table, "episode_starts", count))[1:]
    if "episode_ids" in table:
        ids = table["episode_ids"].ravel()
        changes = ids[1:] != ids[:-1]
        if not has_next_observations(table) and len(np.unique(ids)) <= changes.sum():
            raise BadDataset(
                "an id in episode_ids comes back after another, so it is unclear which step "
                "follows which; give each episode its own id and keep its steps together, or add "
                "next_observations"
            )
        ends[:-1] |= changes
    table["truncations"] = truncated | (ends & ~terminated)
    for name in _BOUNDARY_ARRAYS:
        table.pop(name, None)


def check_terminals_exclude_timeouts(table: Arrays) -> None:
    """D4RL's `terminals` and `timeouts` exclude each other. Old Gym's `done` covers both."""
    count = count_actions(table)
    terminated, truncated = (as_flag(table, x, count) for x in ("terminations", "truncations"))
    if truncated.sum() > 1 and terminated[truncated].all():
        raise BadDataset(
            "terminals is set at every one of timeouts, so it may stand for either ending. Name it "
            "dones if it does, or terminations if those episodes truly terminated"
        )


def check_unused_array(
    array: SourceArray, ends: np.ndarray, order: np.ndarray, entries: int, has_boundaries: bool
) -> None:
    """Refuses an unrecognised array that seems to mark an episode end which `ends` lacks.

    `order` gives each step's index among the file's `entries`. With `has_boundaries`, the known
    arrays can show every end, so only an array with a name such as `was_reset` is examined.
    """
    has_boundary_name = bool(_BOUNDARY_NAME.search(array.name))
    is_metadata = array.name.lower().startswith(("infos/", "metadata/"))
    if (
        is_metadata
        or array.dtype.kind not in NUMERIC_KINDS
        or (has_boundaries and not has_boundary_name)
    ):
        return
    size = math.prod(array.shape)
    if size == entries:
        interpretations = _ends_from_steps(
            array.read().ravel()[order], has_boundary_name and not has_boundaries
        )
    elif len(array.shape) == 1 and 0 < size < entries == len(order):
        interpretations = _ends_from_episodes(
            array.read(), entries, has_boundary_name and not has_boundaries
        )
    else:
        return
    if interpretations and all((marked & ~ends[:-1]).any() for marked in interpretations):
        raise BadDataset(
            f"{array.name} looks as if it marks episodes that no other array does. If so, save "
            "that as terminations, truncations or episode_ids, with an entry for each step; if "
            f"not, leave it out or rename it to infos/{array.name}"
        )


def _ends_from_steps(values: np.ndarray, trust_name: bool) -> list[np.ndarray]:
    """The ways to read a per-step array as episode ends. Each flags every step but the last."""
    if not _are_whole(values) or values.min() == values.max():
        return []
    changes = np.diff(values.astype(np.float64))
    if (values.min(), values.max()) == (0, 1):
        is_set = values != 0
        return [is_set[:-1], ~is_set[:-1], is_set[1:], ~is_set[1:], changes != 0]
    if ((changes == 1) | (values[1:] == values.min())).all():  # a step counter
        return [changes != 1]
    if trust_name or ((changes >= 0).all() and (changes == 0).any()):  # episode ids
        return [changes != 0, changes < 0] if (changes < 0).any() else [changes != 0]
    return []


def _ends_from_episodes(values: np.ndarray, steps: int, trust_name: bool) -> list[np.ndarray]:
    """The ways to read a per-episode array, of lengths or of offsets, as episode ends."""
    if values.dtype.kind not in "iu" or values.min() < 0 or values.max() > steps:
        return []
    values, following = values.astype(np.int64), np.arange(1, steps)
    if values.sum() == steps:
        return [np.isin(following, values.cumsum())]
    spans_file = values[0] == 0 or values[-1] >= steps - 1
    if len(values) > 1 and (np.diff(values) > 1).all() and (trust_name or spans_file):
        return [np.isin(following, values), np.isin(following, values + 1)]
    return []


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )
