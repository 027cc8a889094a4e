"""Reads a zipped Minari dataset, one episode at a time."""

import io
import json
import math
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import numpy as np
from minari.dataset.minari_storage import MinariStorage, is_image_space
from minari.serialization import deserialize_space
from PIL import Image

from replayforge.api_schema.environment import MASK_NAMES
from replayforge.datasets.hdf5_audit import audit
from replayforge.datasets.limits import BadDataset, ByteBudget
from replayforge.datasets.source import ReadReport
from replayforge.datasets.stored import Arrays
from replayforge.protocol.artifacts import require_room

_MAIN = "main_data.hdf5"
_METADATA = "metadata.json"
_TUPLE_INDEX = r"(?<=/)_index_(?=\d)"  # what Minari writes before an index
_MAX_METADATA_BYTES = 64 * 2**20  # an image space lists two bounds for every pixel


def read_minari(
    archive: zipfile.ZipFile, scratch: Path, max_bytes: int, report: ReadReport
) -> Iterator[Arrays]:
    """Yields a table of transitions for each episode."""
    metadata = _extract(archive, scratch, ByteBudget(max_bytes))
    # If a space is missing, `MinariStorage.read` builds the environment, and so runs its code.
    for key in ("observation_space", "action_space"):
        if not isinstance(metadata.get(key), str):
            raise BadDataset(f"{_METADATA} has no {key}; save the dataset with Minari 0.5 or later")
    observation_space = deserialize_space(metadata["observation_space"])
    action_space = deserialize_space(metadata["action_space"])
    budget = ByteBudget(max_bytes)
    with h5py.File(scratch / _MAIN, "r") as file:
        paths = audit(file, budget)
        episodes = range(sum(key.startswith("episode_") for key in file))
        has_jpeg = [
            _audit_images(file[f"episode_{index}/observations"], observation_space, budget)
            for index in episodes
        ]
        if any(_audit_images(file[f"episode_{i}/actions"], action_space, budget) for i in episodes):
            raise BadDataset(
                "the actions are stored as lossy JPEG; record with jpeg_encoding=False"
            )
    if metadata.get("total_episodes", len(episodes)) != len(episodes):
        raise BadDataset(
            f"{_METADATA} counts {metadata['total_episodes']} episodes, but {_MAIN} holds "
            f"{len(episodes)}"
        )
    safe_metadata = {key: metadata[key] for key in ("observation_space", "action_space")}
    safe_metadata |= {"data_format": "hdf5", "jpeg_encoding": any(has_jpeg)}
    (scratch / _METADATA).write_text(json.dumps(safe_metadata))
    used: set[str] = set()
    for episode in MinariStorage.read(scratch).get_episodes(episodes):
        if len(episode["rewards"]):
            yield (table := _transitions(episode))
            used |= {re.sub("^action_masks", f"infos/{_mask_key(episode)}", x) for x in table}
    names = {re.sub(rf"^episode_\d+/|{_TUPLE_INDEX}", "", path) for path in paths}
    report.unused_arrays |= {name for name in names if name not in used}


def _extract(archive: zipfile.ZipFile, scratch: Path, budget: ByteBudget) -> dict[str, Any]:
    """Extracts the HDF5 file, and returns the metadata. A member's name is never used as a path."""
    members = {PurePosixPath(item.filename.replace("\\", "/")): item for item in archive.infolist()}
    found = [path for path in members if path.name == _METADATA and "__MACOSX" not in path.parts]
    complete = [path for path in found if path.with_name(_MAIN) in members]
    if len(complete) > 1:
        raise BadDataset(f"the zip holds {len(complete)} Minari datasets; upload one at a time")
    if not complete:
        if any(path.suffix in (".arrow", ".parquet") for path in members):
            raise BadDataset("only Minari's hdf5 format is read, not arrow or parquet")
        raise BadDataset(
            f"the zip holds neither .npy arrays, nor a Minari dataset's {_METADATA} and {_MAIN} "
            "in one folder; upload any other HDF5 file as it is, without a zip"
        )
    metadata, main = members[complete[0]], members[complete[0].with_name(_MAIN)]
    if metadata.file_size > _MAX_METADATA_BYTES:
        raise BadDataset(f"{_METADATA} is larger than {_MAX_METADATA_BYTES} bytes")
    budget.charge(_MAIN, main.file_size)  # zipfile yields no more than a member declares
    require_room(scratch, main.file_size)
    with archive.open(main) as source, (scratch / _MAIN).open("wb") as target:
        shutil.copyfileobj(source, target)
    with archive.open(metadata) as source:
        return dict(json.loads(source.read(_MAX_METADATA_BYTES)))


def _audit_images(item: Any, space: Any, budget: ByteBudget) -> bool:
    """Whether frames are stored as JPEG, which older metadata omits. Checks each frame's size."""
    if isinstance(item, h5py.Group):
        parts = space.spaces
        if not isinstance(parts, Mapping):
            parts = {f"_index_{index}": part for index, part in enumerate(parts)}
        return True in [_audit_images(item[key], parts[key], budget) for key in item]
    if not is_image_space(space) or item.shape[1:] == space.shape:
        return False
    budget.charge(item.name.lstrip("/"), len(item) * math.prod(space.shape))
    for frame in item[()]:
        with Image.open(io.BytesIO(frame), formats=["JPEG"]) as image:
            if image.height * image.width * len(image.getbands()) != math.prod(space.shape):
                raise BadDataset(
                    f"{item.name.lstrip('/')} has a frame of {image.height} by {image.width} "
                    f"pixels, but its space has shape {space.shape}"
                )
    return True


def _mask_key(episode: dict[str, Any]) -> str | None:
    return next((name for name in MASK_NAMES if name in (episode["infos"] or {})), None)


def _transitions(episode: dict[str, Any]) -> Arrays:
    table = dict(_leaves("actions", episode["actions"]))
    if not table:
        raise BadDataset(f"episode_{episode['id']}/actions holds no numbers")
    table |= {name: episode[name] for name in ("rewards", "terminations", "truncations")}
    steps = len(episode["rewards"])
    for name, values in _leaves("observations", episode["observations"]):
        if len(values) != steps + 1:
            raise BadDataset(
                f"episode_{episode['id']}/{name} has shape {values.shape}, but should have "
                f"{steps + 1} entries, one more than rewards"
            )
        table |= {name: values[:-1], f"next_{name}": values[1:]}
    for name, masks in _leaves("action_masks", (episode["infos"] or {}).get(_mask_key(episode))):
        if masks.shape[:1] == (steps + 1,):
            name = re.sub(_TUPLE_INDEX, "", name)
            table |= {name: masks[:-1], f"next_{name}": masks[1:]}
    return table


def _leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}/{key}", part)
    elif isinstance(value, np.ndarray) and value.size:  # text is of no use to training
        yield name, value
