"""Recognises a file's arrays by the names that common RL libraries give them."""

import re
from collections.abc import Sequence

import numpy as np

from replayforge.datasets.limits import BadDataset
from replayforge.datasets.source import NUMERIC_KINDS, SourceArray
from replayforge.datasets.stored import Arrays
from replayforge.datasets.transitions import is_action, is_observation

ALIASES = {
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
_NESTED = ("observations", "actions", "action_masks")  # may come as NAME/KEY, one array per key
# Used only if a file has no observations. Otherwise these names mean a simulator's internal state.
_STATE_ALIASES = {"state": "observations", "nextstate": "next_observations"}


def _normalize(name: str) -> str:
    """The name in lower case, without punctuation or a plural s."""
    return re.sub(r"[\W_]", "", name.lower()).removesuffix("s")


_CANONICAL_NAMES = {
    _normalize(x): name for name, others in ALIASES.items() for x in [name, *others.split()]
}


def read_known_arrays(arrays: Sequence[SourceArray]) -> tuple[Arrays, list[SourceArray]]:
    """The arrays that training can use, under the keys of `ALIASES`, and the others.

    A file without actions has no steps, so only its observations are read.
    """
    names = [_canonical_name(array, _CANONICAL_NAMES) for array in arrays]
    if not any(map(is_observation, names)):
        names = [_canonical_name(array, _CANONICAL_NAMES | _STATE_ALIASES) for array in arrays]
    if not any(map(is_observation, names)):
        found = ", ".join(array.name for array in arrays[:20]) or "nothing"
        raise BadDataset(
            f"the file has no array named observations or observations/KEY; it holds {found[:500]}"
        )
    # Beside a whole array, one with a key is some tool's extra, such as `actions/log_prob`.
    wholes = {"actions", "action_masks", "next_action_masks"}.intersection(names)
    names = ["" if "/" in name and name.partition("/")[0] in wholes else name for name in names]
    if not any(map(is_action, names)):
        names = [name if is_observation(name) else "" for name in names]
    table: Arrays = {}
    known = set(names)
    source_names: dict[str, str] = {}
    unused = []
    for name, array in zip(names, arrays, strict=True):
        if not name or name.removeprefix("next_") not in known:
            unused.append(array)
            continue
        values = _read(array)
        if name in table and not _same(table[name], values):
            raise BadDataset(
                f"{source_names[name]} and {array.name} both stand for {name}, but they "
                "differ; keep the right one"
            )
        table[name], source_names[name] = values, array.name
    return table, unused


def _canonical_name(array: SourceArray, names: dict[str, str]) -> str:
    """An empty string for an array that training cannot use."""
    head, _, key = array.name.partition("/")
    if key and (name := names.get(_normalize(head), "")).removeprefix("next_") in _NESTED:
        is_usable = array.dtype.kind in NUMERIC_KINDS and 0 not in array.shape[1:]
        return f"{name}/{key}" if is_usable else ""
    name = names.get(_normalize(array.name), "")
    is_count = name == "episode_ids" and np.prod(array.shape) == 1
    return "" if is_count else name


def _read(array: SourceArray) -> np.ndarray:
    if array.dtype.hasobject:
        raise BadDataset(
            f"{array.name} holds pickled Python objects or entries of uneven size, which are never "
            "loaded; save arrays of numbers, and a Dict's as observations/KEY or actions/KEY"
        )
    values = array.read()
    is_float128 = values.dtype.kind == "f" and values.dtype.itemsize > 8  # not in safetensors
    return values.astype(np.float64 if is_float128 else values.dtype.newbyteorder("="), copy=False)


def _same(left: np.ndarray, right: np.ndarray) -> bool:
    are_numbers = left.dtype.kind in NUMERIC_KINDS and right.dtype.kind in NUMERIC_KINDS
    return np.array_equal(left.squeeze(), right.squeeze(), equal_nan=are_numbers)
