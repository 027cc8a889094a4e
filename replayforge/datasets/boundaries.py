"""Where episodes end, from whichever arrays say so."""

import math
import re

import numpy as np

from replayforge.datasets.limits import BadDataset
from replayforge.datasets.source import NUMBERS, SourceArray
from replayforge.datasets.stored import Arrays
from replayforge.datasets.transitions import as_flag, has_next

_MARKS = ("dones", "episode_starts", "episode_ids")
_ABOUT_ENDS = re.compile(
    r"(?<![a-z])(done|term|trunc|time.?(out|limit)|reset|finish|episode|traj|step.?type|boundar"
    r"|(end|ended|last|first|start|over)s?(?![a-z]))",
    re.IGNORECASE,
)


def marks_every_end(table: Arrays) -> bool:
    """Whether the arrays can show both ways in which an episode ends."""
    flags = {"terminations", "truncations"}
    return has_next(table) or table.keys() >= flags or not table.keys().isdisjoint(_MARKS)


def merge_marks(table: Arrays, is_first: np.ndarray) -> None:
    """Leaves `terminations`, if the file tells them, and `truncations` at all the other ends.

    `is_first` flags the first step of each environment.
    """
    if table.keys().isdisjoint(_MARKS) and is_first.sum() == 1:
        return
    count = len(is_first)
    terminated, truncated = (as_flag(table, x, count) for x in ("terminations", "truncations"))
    done = as_flag(table, "dones", count)
    if "dones" in table and "terminations" not in table:
        if "truncations" in table or not done.any():
            terminated = table["terminations"] = done & ~truncated
    elif "truncations" in table and (odd := done & ~terminated & ~truncated).any():
        raise BadDataset(
            f"dones ends an episode at entry {odd.argmax()}, where neither terminations nor "
            "truncations does; correct them, or leave dones out"
        )
    ends = done
    ends[:-1] |= (is_first | as_flag(table, "episode_starts", count))[1:]
    if "episode_ids" in table:
        ids = table["episode_ids"].ravel()
        changes = ids[1:] != ids[:-1]
        if not has_next(table) and len(np.unique(ids)) <= changes.sum():
            raise BadDataset(
                "an id in episode_ids comes back after another, so it is unclear which step "
                "follows which; give each episode its own id and keep its steps together, or add "
                "next_observations"
            )
        ends[:-1] |= changes
    table["truncations"] = truncated | (ends & ~terminated)
    for name in _MARKS:
        table.pop(name, None)


def refuse_terminal_timeouts(table: Arrays) -> None:
    """D4RL's `terminals` and `timeouts` exclude each other. Old Gym's `done` covers both."""
    count = len(table["actions"])
    terminated, truncated = (as_flag(table, x, count) for x in ("terminations", "truncations"))
    if truncated.sum() > 1 and terminated[truncated].all():
        raise BadDataset(
            "terminals is set at every one of timeouts, so it may stand for either ending. Name it "
            "dones if it does, or terminations if those episodes also ended for good"
        )


def refuse_unread_ends(
    array: SourceArray, ends: np.ndarray, order: np.ndarray, entries: int, is_sure: bool
) -> None:
    """Refuses an unknown array that looks as if it marks an end that `ends` lacks.

    `order` has each step's place among the `entries` of the file. If `is_sure`, the known arrays
    can show every end, and only a telling name casts doubt on them.
    """
    is_telling = bool(_ABOUT_ENDS.search(array.name))
    is_set_aside = array.name.lower().startswith(("infos/", "metadata/"))
    if is_set_aside or array.dtype.kind not in NUMBERS or (is_sure and not is_telling):
        return
    size = math.prod(array.shape)
    if size == entries:
        readings = _readings_per_step(array.read().ravel()[order], is_telling and not is_sure)
    elif len(array.shape) == 1 and 0 < size < entries == len(order):
        readings = _readings_per_episode(array.read(), entries, is_telling and not is_sure)
    else:
        return
    if readings and all((reading & ~ends[:-1]).any() for reading in readings):
        raise BadDataset(
            f"{array.name} looks as if it marks episodes that no other array does. If so, save "
            "that as terminations, truncations or episode_ids, with an entry for each step; if "
            f"not, leave it out or rename it to infos/{array.name}"
        )


def _readings_per_step(values: np.ndarray, is_suspect: bool) -> list[np.ndarray]:
    """The ends that `values` could stand for, each as a flag for every step but the last."""
    if not _are_whole(values) or values.min() == values.max():
        return []
    rises = np.diff(values.astype(np.float64))
    if (values.min(), values.max()) == (0, 1):
        is_set = values != 0
        return [is_set[:-1], ~is_set[:-1], is_set[1:], ~is_set[1:], rises != 0]
    if ((rises == 1) | (values[1:] == values.min())).all():  # counts each episode's steps
        return [rises != 1]
    if is_suspect or ((rises >= 0).all() and (rises == 0).any()):  # numbers the episodes
        return [rises != 0, rises < 0] if (rises < 0).any() else [rises != 0]
    return []


def _readings_per_episode(values: np.ndarray, steps: int, is_suspect: bool) -> list[np.ndarray]:
    """The same, for lengths of episodes, or the steps at which they end or begin."""
    if values.dtype.kind not in "iu" or values.min() < 0 or values.max() > steps:
        return []
    values, following = values.astype(np.int64), np.arange(1, steps)
    if values.sum() == steps:
        return [np.isin(following, values.cumsum())]
    spans_file = values[0] == 0 or values[-1] >= steps - 1
    if len(values) > 1 and (np.diff(values) > 1).all() and (is_suspect or spans_file):
        return [np.isin(following, values), np.isin(following, values + 1)]
    return []


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )
