"""From a table of transitions, which is how datasets come, to rows of episodes."""

from collections.abc import Sequence

import numpy as np

from replayforge.datasets.limits import MAX_ARRAYS, MAX_ENTRIES, BadDataset, DatasetTooLarge
from replayforge.datasets.source import NUMBERS
from replayforge.datasets.stored import Arrays

FLAGS = ("terminations", "truncations", "dones", "episode_starts")


def is_observation(name: str) -> bool:
    return name.partition("/")[0] == "observations"


def has_next(table: Arrays) -> bool:
    return any(name.startswith("next_observations") for name in table)


def squeezed(shape: Sequence[int]) -> list[int]:
    """Without its axes of 1, which mean nothing."""
    return [length for length in shape if length != 1]


def breaks(table: Arrays) -> np.ndarray:
    """For every step but the last, whether the following step begins elsewhere."""
    names = filter(is_observation, table)
    return np.any([_differ(table[f"next_{name}"][:-1], table[name][1:]) for name in names], axis=0)


def episode_ends(table: Arrays) -> np.ndarray:
    count = len(table["actions"])
    ends = as_flag(table, "terminations", count) | as_flag(table, "truncations", count)
    ends[-1] = True
    if has_next(table):
        ends[:-1] |= breaks(table)
    return ends


def to_rows(table: Arrays) -> Arrays:
    """The rows that `stored` describes."""
    count = check_table(table)
    seen = [name for name in table if is_observation(name) or name == "action_masks"]
    if "actions" not in table:
        alone = {"position": np.zeros(count, np.int64), "terminal": np.zeros(count, bool)}
        return {name: table[name] for name in seen} | alone

    terminated, ends = as_flag(table, "terminations", count), episode_ends(table)
    # A step counts if its outcome is known. What follows a termination does not matter.
    counts = np.ones(count, bool) if has_next(table) else ~ends | terminated
    closes = ends & counts  # these add their episode's final row
    source = np.repeat(np.arange(count), 1 + closes)
    final = np.diff(source, prepend=-1) == 0
    first = np.concatenate([[True], ends[:-1]])[source] & ~final
    index = np.arange(len(source))

    rows = {
        "position": index - np.maximum.accumulate(np.where(first, index, 0)),
        "terminal": final & terminated[source],
    }
    for name in seen:
        values, following = table[name], table.get(f"next_{name}")
        if following is not None:
            rows[name] = values[source].astype(np.result_type(values, following), copy=False)
            rows[name][final] = following[closes].reshape(-1, *values.shape[1:])
        else:
            rows[name] = values[source]
            if name == "action_masks":
                rows[name][final] = 1
    for name in table.keys() & {"actions", "rewards"}:
        rows[name] = table[name][source - ~final]  # what led to the row
        rows[name][first] = 0
    return rows


def check_table(table: Arrays) -> int:
    """Returns the length that all the arrays share."""
    observations = list(filter(is_observation, table))
    if not observations:
        raise BadDataset("the file has no array named observations or observations/KEY")
    if len(table) > MAX_ARRAYS:
        raise BadDataset(f"the file has {len(table)} arrays, and the limit is {MAX_ARRAYS}")
    leader = observations[0]
    for name, array in table.items():
        if array.dtype.kind not in NUMBERS:
            raise BadDataset(f"{name} should hold numbers, but its dtype is {array.dtype}")
        if not array.ndim or not array.size:
            raise BadDataset(f"{name} has shape {array.shape}, so it holds no step")
    count = len(table[leader])
    if count > MAX_ENTRIES:
        raise DatasetTooLarge(f"{leader} has {count} entries, and the limit is {MAX_ENTRIES}")
    for name, array in table.items():
        if len(array) != count:
            raise BadDataset(
                f"{name} has shape {array.shape}, but should have {count} entries, as {leader} has"
            )
        if name in ("rewards", "episode_ids", *FLAGS) and array.size != count:
            raise BadDataset(f"{name} has shape {array.shape}, but should have shape ({count},)")
        partner = table.get(f"next_{name}", array)
        if squeezed(partner.shape) != squeezed(array.shape):
            raise BadDataset(
                f"next_{name} has shape {partner.shape}, but should have shape {array.shape}, as "
                f"{name} has"
            )
    if has_next(table):
        for name in observations:
            if f"next_{name}" not in table:
                raise BadDataset(f"next_{name} is missing; give it for every key, or for none")
    return count


def as_flag(table: Arrays, name: str, count: int) -> np.ndarray:
    if name not in table:
        return np.zeros(count, bool)
    values = table[name].reshape(count)
    if (odd := (values != 0) & (values != 1)).any():
        raise BadDataset(
            f"{name} should hold 0 and 1 alone, but entry {odd.argmax()} is {values[odd.argmax()]}"
        )
    return values != 0


def _differ(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if left.dtype != right.dtype:  # one may have been rounded; training rounds both
        with np.errstate(over="ignore"):
            left, right = left.astype(np.float32), right.astype(np.float32)
    return (left.reshape(right.shape) != right).any(axis=tuple(range(1, right.ndim)))
