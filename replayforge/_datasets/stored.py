"""The stored form: `manifest.json`, and parts that are tables of whole episodes.

An episode of n steps has n + 1 rows. A row holds an observation and its mask, the action and reward
that led to it, its `position` in the episode, and whether it is `terminal`. An observation that
belongs to no step is an episode of one row. Values keep the dtype and units of the upload, since
only a run knows the environment.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy
import zstandard
from fsspec.implementations.local import LocalFileSystem
from pydantic import BaseModel

from replayforge._api_schema.datasets import DatasetSummary
from replayforge._exchange.artifacts import require_room
from replayforge._exchange.storage import open_storage

FORMAT_VERSION = 1
Arrays = dict[str, np.ndarray]
_MANIFEST = "manifest.json"


class _Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class Manifest(_Versioned):
    parts: int
    summary: DatasetSummary


class UnknownFormat(ValueError):
    pass


class StoredDataset:
    """It exists once its manifest does, which is written last and deleted first."""

    def __init__(self, artifacts_url: str, dataset_id: str) -> None:
        self._fs, root = open_storage(artifacts_url)
        self._root = f"{root}/datasets/{dataset_id}"

    def exists(self) -> bool:
        return self._fs.exists(f"{self._root}/{_MANIFEST}")

    def manifest(self) -> Manifest:
        content = self._fs.cat_file(f"{self._root}/{_MANIFEST}")
        if (version := _Versioned.model_validate_json(content).format_version) != FORMAT_VERSION:
            raise UnknownFormat(
                f"it is stored in format {version}, and this version of Replayforge reads format "
                f"{FORMAT_VERSION}"
            )
        return Manifest.model_validate_json(content)

    def parts(self) -> Iterator[Arrays]:
        for index in range(self.manifest().parts):
            yield safetensors.numpy.load(zstandard.decompress(self._fs.cat_file(self._part(index))))

    def write_part(self, index: int, rows: Arrays) -> int:
        """Returns the bytes that it takes."""
        table = safetensors.numpy.save({name: np.ascontiguousarray(rows[name]) for name in rows})
        content = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(table)
        self._write(self._part(index), content)
        return len(content)

    def publish(self, manifest: Manifest) -> None:
        path = f"{self._root}/{_MANIFEST}"
        self._write(f"{path}.partial", manifest.model_dump_json().encode())
        self._fs.mv(f"{path}.partial", path)

    def delete(self) -> None:
        if self.exists():
            self._fs.rm_file(f"{self._root}/{_MANIFEST}")
        if self._fs.exists(self._root):
            self._fs.rm(self._root, recursive=True)

    def _part(self, index: int) -> str:
        return f"{self._root}/{index:05d}.safetensors.zst"

    def _write(self, path: str, content: bytes) -> None:
        if not isinstance(self._fs, LocalFileSystem):  # an object store has no folders to make
            self._fs.pipe_file(path, content)
            return
        self._fs.makedirs(self._root, exist_ok=True)
        require_room(Path(self._root), len(content))
        with self._fs.open(path, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # else a power cut could leave a manifest without its parts
