"""Reads the arrays of an `.npz` that training can use, and touches no others."""

import math
import zipfile

import numpy as np
from numpy.lib import format as npy

from replayforge._datasets.limits import Allowance, BadDataset
from replayforge._datasets.stored import Arrays

_D4RL_NAMES = {"terminals": "terminations", "timeouts": "truncations"}
_NESTED = {"observations", "next_observations"}
_FLAT = {"actions", "rewards", "terminations", "truncations", "action_masks", "next_action_masks"}


def read_npz(archive: zipfile.ZipFile, allowance: Allowance) -> Arrays:
    members = {name.removesuffix(".npy"): name for name in archive.namelist()}
    table = {}
    for given, member in members.items():
        name = _D4RL_NAMES.get(given, given)
        is_wanted = name in _FLAT or name.partition("/")[0] in _NESTED
        if not is_wanted or not member.endswith(".npy") or (name != given and name in members):
            continue
        with archive.open(member) as file:
            is_old = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(
                file
            )
            if "/" in name and (dtype.kind not in "biuf" or 0 in shape[1:]):
                continue  # a key that no environment could ask for
            if dtype.hasobject:
                raise BadDataset(
                    f"{given} holds pickled Python objects, which are never loaded; save arrays of "
                    "numbers, and a Dict's as observations/KEY"
                )
            allowance.charge(given, abs(math.prod(shape)) * dtype.itemsize)
            file.seek(0)
            table[name] = npy.read_array(file, allow_pickle=False)
    if not any(name.partition("/")[0] == "observations" for name in table):
        found = ", ".join(list(members)[:20]) or "nothing"
        raise BadDataset(
            f"it has no array named observations or observations/KEY; it holds {found[:500]}"
        )
    return {name: _storable(array) for name, array in table.items()}


def _storable(array: np.ndarray) -> np.ndarray:
    """safetensors has no long double."""
    is_long = array.dtype.kind == "f" and array.dtype.itemsize > 8
    return array.astype(np.float64 if is_long else array.dtype.newbyteorder("="), copy=False)
