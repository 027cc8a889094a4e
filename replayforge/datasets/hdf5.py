"""Reads an HDF5 file: flat arrays of steps (D4RL), or arrays per episode (d3rlpy)."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from replayforge.datasets.array_names import read_known_arrays
from replayforge.datasets.hdf5_audit import audit
from replayforge.datasets.limits import BadDataset, ByteBudget
from replayforge.datasets.source import ReadReport, SourceArray
from replayforge.datasets.stored import Arrays
from replayforge.datasets.tables import read_table
from replayforge.datasets.transitions import check_table

# d3rlpy names arrays COLUMN_EPISODE, and COLUMN_EPISODE_INDEX for the parts of a tuple.
_D3RLPY_NAME = re.compile(r"(\D+)_(\d+)(?:_(\d+))?")


def read_hdf5(path: Path, max_bytes: int, report: ReadReport) -> Iterator[Arrays]:
    """Yields tables of transitions: one for the file, or one for each episode."""
    with h5py.File(path, "r") as file:
        arrays = [_array(file, name) for name in audit(file, ByteBudget(max_bytes))]
        names = {array.name for array in arrays}
        if {"columns", "num_episodes", "terminated_0"} <= names:
            yield from _d3rlpy_episodes(arrays, report)
        elif "episode_0/rewards" in names:
            raise BadDataset(
                "the file is a part of a Minari dataset; upload the folder, or a zip of it, which "
                "also has metadata.json"
            )
        else:
            yield read_table(arrays, report)


def _array(file: h5py.File, name: str) -> SourceArray:
    item = file[name]
    return SourceArray(name, item.shape or (), item.dtype, lambda: np.asarray(file[name][()]))


def _d3rlpy_episodes(arrays: list[SourceArray], report: ReadReport) -> Iterator[Arrays]:
    episodes = defaultdict(list)
    for array in arrays:
        if match := _D3RLPY_NAME.fullmatch(array.name):
            column, episode, part = match.groups()
            name = column if part is None else f"{column}/{part}"
            episodes[int(episode)].append(replace(array, name=name))
        elif array.name not in ("columns", "num_episodes", "version"):
            report.unused_arrays.add(array.name)
    for index in sorted(episodes):
        table, unused = read_known_arrays(episodes[index])
        report.unused_arrays.update(array.name for array in unused)
        if (terminated := table.pop("terminations", np.zeros(0))).size != 1:
            raise BadDataset(f"terminated_{index} should be one flag for the whole episode")
        table["terminations"] = np.zeros(check_table(table), terminated.dtype)
        table["terminations"][-1] = terminated.item()
        yield table
