"""The stored format: `manifest.json`, and part files that are tables of whole episodes.

An episode of n steps has n + 1 rows. A row holds an observation and its mask, the action and reward
that led to it, its `position` in the episode, and whether it is `terminal`. An observation that
belongs to no step is an episode of one row. Values keep the dtype and units of the upload, since
only a run knows the environment.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import zstandard
from fsspec.implementations.local import LocalFileSystem
from pydantic import BaseModel

from replayforge.api_schema.datasets import DatasetSummary
from replayforge.protocol.artifacts import require_room
from replayforge.protocol.storage import open_storage

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]
_MANIFEST = "manifest.json"
_REMEDY = "restore it from a backup, or upload the dataset again and use the new id"


class Ambiguities(BaseModel):
    """What only a run can settle about an upload, since only a run knows the environment."""

    scaled_actions: bool = False  # actions may be in [-1, 1], not the environment's units
    unmarked_time_limits: bool = False  # no array shows where a time limit cut an episode


class Manifest(BaseModel, extra="forbid"):
    """Early manifests have no checksums. Zstandard's checksums and the totals then show damage."""

    format_version: int = FORMAT_VERSION
    parts: int
    part_checksums: list[str] | None = None
    summary: DatasetSummary
    doubts: Ambiguities = Ambiguities()
    checksum: str | None = None  # of the other fields


class UnreadableDataset(ValueError):
    """A stored file is missing, damaged or of a later format. The message names it."""


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum_of(manifest: dict[str, Any]) -> str:
    return checksum(json.dumps(manifest | {"checksum": None}, sort_keys=True).encode())


class StoredDataset:
    """A dataset exists while its manifest does. The manifest is written last and deleted first."""

    def __init__(self, artifacts_url: str, dataset_id: str) -> None:
        self._fs, root = open_storage(artifacts_url)
        self._folder = f"datasets/{dataset_id}"
        self._root = f"{root}/{self._folder}"

    def exists(self) -> bool:
        return self._fs.exists(f"{self._root}/{_MANIFEST}")

    def manifest(self) -> Manifest:
        content = self._read(_MANIFEST)
        try:
            document = dict(json.loads(content))
            if "checksum" in document and document["checksum"] != _checksum_of(document):
                raise ValueError("its checksum differs")
            if (version := document["format_version"]) == FORMAT_VERSION:
                return Manifest.model_validate(document)
        except (ValueError, TypeError, KeyError) as error:
            raise self._damaged(_MANIFEST) from error
        raise UnreadableDataset(
            f"{self._folder}/{_MANIFEST} says that it is stored in format {version}, and this "
            f"version of Replayforge reads format {FORMAT_VERSION}"
        )

    def parts(self) -> Iterator[Arrays]:
        manifest = self.manifest()
        size = steps = 0
        for index in range(manifest.parts):
            content = self._read(name := _part_name(index))
            if manifest.part_checksums and manifest.part_checksums[index] != checksum(content):
                raise self._damaged(name)
            try:  # streaming, so that a damaged header cannot cause a huge allocation
                stream = zstandard.ZstdDecompressor().decompressobj()
                rows = safetensors.numpy.load(stream.decompress(content))
            except (zstandard.ZstdError, safetensors.SafetensorError) as error:
                raise self._damaged(name) from error
            if not stream.eof or stream.unused_data:
                raise self._damaged(name)
            size += len(content)
            steps += int(np.count_nonzero(rows["position"]))
            yield rows
        if (size, steps) != (manifest.summary.stored_bytes, manifest.summary.steps):
            raise UnreadableDataset(
                f"{self._folder}/{_MANIFEST} does not match the parts beside it, so one of them is "
                f"damaged; {_REMEDY}"
            )

    def write_part(self, index: int, rows: Arrays) -> bytes:
        """Returns the bytes written."""
        table = safetensors.numpy.save({name: np.ascontiguousarray(rows[name]) for name in rows})
        content = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(table)
        self._write(f"{self._root}/{_part_name(index)}", content)
        return content

    def publish(self, manifest: Manifest) -> None:
        path, document = f"{self._root}/{_MANIFEST}", manifest.model_dump(mode="json")
        document["checksum"] = _checksum_of(document)
        self._write(f"{path}.partial", json.dumps(document).encode())
        self._fs.mv(f"{path}.partial", path)

    def delete(self) -> None:
        if self.exists():
            self._fs.rm_file(f"{self._root}/{_MANIFEST}")
        if self._fs.exists(self._root):
            self._fs.rm(self._root, recursive=True)

    def _read(self, name: str) -> bytes:
        try:
            return self._fs.cat_file(f"{self._root}/{name}")
        except FileNotFoundError:
            cause = f"files are missing from the artifacts: there is no {self._folder}/{name}"
            raise UnreadableDataset(f"{cause}; {_REMEDY}") from None

    def _damaged(self, name: str) -> UnreadableDataset:
        return UnreadableDataset(f"{self._folder}/{name} in the artifacts is damaged; {_REMEDY}")

    def _write(self, path: str, content: bytes) -> None:
        if not isinstance(self._fs, LocalFileSystem):  # an object store has no folders to make
            self._fs.pipe_file(path, content)
            return
        self._fs.makedirs(self._root, exist_ok=True)
        require_room(Path(self._root), len(content))
        with self._fs.open(path, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # a manifest must not survive a power cut without its parts


def _part_name(index: int) -> str:
    return f"{index:05d}.safetensors.zst"
