"""Which of a file's arrays is which, under the names that the common tools give them."""

import re
from collections.abc import Sequence

import numpy as np

from replayforge.datasets.limits import BadDataset
from replayforge.datasets.source import NUMBERS, SourceArray
from replayforge.datasets.stored import Arrays
from replayforge.datasets.transitions import is_observation

SPELLINGS = {
    "observations": "obs",
    "next_observations": "next_obs new_obs obs_next obs2",
    "actions": "acts",
    "rewards": "rews",
    "terminations": "terminated terminals is_terminal is_terminated terms",
    "truncations": "truncated timeouts is_truncated truncs TimeLimit.truncated "
    "infos/TimeLimit.truncated",
    "dones": "is_done is_last episode_terminals",
    "episode_starts": "is_first",
    "episode_ids": "episodes episode_index eps_id traj_ids trajectory_ids",
    "action_masks": "",
    "next_action_masks": "",
}
# Beside observations, these are a simulator's own state.
_STATES = {"state": "observations", "nextstate": "next_observations"}


def _stem(name: str) -> str:
    """Without letter case, punctuation and a plural's s."""
    return re.sub(r"[\W_]", "", name.lower()).removesuffix("s")


_NAMES = {_stem(x): name for name, others in SPELLINGS.items() for x in [name, *others.split()]}


def read_named(arrays: Sequence[SourceArray]) -> tuple[Arrays, list[SourceArray]]:
    """The arrays that training can use, under the keys of `SPELLINGS`, and the others.

    Without actions there are no steps, and only the observations are of use.
    """
    names = [_name_of(array, _NAMES) for array in arrays]
    if not any(map(is_observation, names)):
        names = [_name_of(array, _NAMES | _STATES) for array in arrays]
    if not any(map(is_observation, names)):
        found = ", ".join(array.name for array in arrays[:20]) or "nothing"
        raise BadDataset(
            f"the file has no array named observations or observations/KEY; it holds {found[:500]}"
        )
    if "actions" not in names:
        names = [name if is_observation(name) else "" for name in names]
    table: Arrays = {}
    known = set(names)
    spelt: dict[str, str] = {}
    unused = []
    for name, array in zip(names, arrays, strict=True):
        if not name or name.removeprefix("next_") not in known:
            unused.append(array)
            continue
        values = _read(array)
        if name in table and not _same(table[name], values):
            raise BadDataset(
                f"{spelt[name]} and {array.name} both stand for {name}, but they differ; keep the "
                "right one"
            )
        table[name], spelt[name] = values, array.name
    return table, unused


def _name_of(array: SourceArray, names: dict[str, str]) -> str:
    """Empty for an array of no use."""
    head, _, key = array.name.partition("/")
    if key and (name := names.get(_stem(head), "")).endswith("observations"):
        is_usable = array.dtype.kind in NUMBERS and 0 not in array.shape[1:]  # by any environment
        return f"{name}/{key}" if is_usable else ""
    name = names.get(_stem(array.name), "")
    is_count = name == "episode_ids" and np.prod(array.shape) == 1
    return "" if is_count else name


def _read(array: SourceArray) -> np.ndarray:
    if array.dtype.hasobject:
        raise BadDataset(
            f"{array.name} holds pickled Python objects or entries of uneven size, which are never "
            "loaded; save arrays of numbers, and a Dict's as observations/KEY"
        )
    values = array.read()
    is_long = values.dtype.kind == "f" and values.dtype.itemsize > 8  # safetensors has none
    return values.astype(np.float64 if is_long else values.dtype.newbyteorder("="), copy=False)


def _same(left: np.ndarray, right: np.ndarray) -> bool:
    are_numbers = left.dtype.kind in NUMBERS and right.dtype.kind in NUMBERS
    return np.array_equal(left.squeeze(), right.squeeze(), equal_nan=are_numbers)
