"""An experiment's files. Each is a zip with a `manifest.json`, and is written atomically."""

import errno
import io
import lzma
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from fsspec.implementations.local import LocalFileSystem
from pydantic import BaseModel

from replayforge.api_schema.status import Position
from replayforge.protocol.messages import Counters, Score
from replayforge.protocol.storage import open_storage

MANIFEST = "manifest.json"
VARIABLES = "variables.safetensors"
SNAPSHOT_CHECKPOINT = "checkpoint.zip"  # inside a snapshot, beside its policy's files
BEST_CHECKPOINT = "best_checkpoint/best.zip"
REBUILT_BEST = "snapshots/best.zip"  # a learner's replacement for a lost best policy
PolicyChoice = Literal["best", "latest"]
SPARED_BYTES = 32 * 2**20  # left free on a local disk, for the database and the logs


class Manifest(BaseModel):
    """The manifest's fields that checkpoints and policies share."""

    format_version: int
    position: Counters
    score: Score | None = None  # set in the best policy


def require_room(folder: Path, size: int) -> None:
    """Raises ENOSPC if `size` bytes would leave less than `SPARED_BYTES` free."""
    if shutil.disk_usage(folder).free < size + SPARED_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def write_atomically(
    fs: Any, name: str, content: bytes, check: Callable[[], None] = lambda: None
) -> None:
    """`check` may refuse the write by raising, just before a local file takes its name."""
    if not isinstance(fs, LocalFileSystem):  # an object store shows an object only once it is whole
        fs.pipe_file(name, content)
        return
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    require_room(path.parent, len(content))
    partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave an empty file
        check()  # if a writer freezes after this, its successor deletes the partial file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def pack(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # weights hardly compress
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unpack(content: bytes) -> dict[str, bytes]:
    """Raises `BadZipFile` for any kind of damage."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except (ValueError, EOFError, RuntimeError, OSError, zlib.error, lzma.LZMAError) as error:
        raise zipfile.BadZipFile(repr(error)) from error
    # zipfile takes a damaged directory for a shorter one. The last record counts the files.
    count_at = content.rfind(b"PK\x05\x06") + 10
    if len(files) != int.from_bytes(content[count_at : count_at + 2], "little"):
        raise zipfile.BadZipFile("the zip's directory is incomplete")
    return files


def unpack_stored(content: bytes, name: str) -> dict[str, bytes]:
    """As `unpack`, for a zip that must have a manifest. The error names the file."""
    try:
        files = unpack(content)
    except zipfile.BadZipFile as error:
        raise zipfile.BadZipFile(f"{name} is damaged") from error
    if MANIFEST not in files:
        raise zipfile.BadZipFile(f"{name} is damaged")
    return files


class Artifacts:
    """Names are relative to the experiment's folder. A missing file raises `FileNotFoundError`,
    and a damaged one `BadZipFile`. Only `read` does not check for damage."""

    def __init__(self, url: str, experiment_id: str) -> None:
        self.url = url
        self._fs, root = open_storage(url)
        self._root = f"{root}/experiments/{experiment_id}"

    @staticmethod
    def policy(choice: PolicyChoice) -> str:
        return f"policies/{choice}.zip"

    @staticmethod
    def snapshot(position: Position) -> str:
        return f"snapshots/{position.updates:013d}-{position.env_steps:013d}.zip"

    @staticmethod
    def checkpoint(position: Position) -> str:
        return f"checkpoints/{position.updates:013d}-{position.env_steps:013d}.zip"

    def snapshots(self) -> list[str]:
        """Policies that wait for a score, oldest first."""
        return self._list("snapshots", ".zip")

    def checkpoints(self) -> list[str]:
        """Oldest first."""
        return self._list("checkpoints", ".zip")

    def replay_files(self) -> list[str]:
        return self._list("replay", ".zip")

    def newest_checkpoint(self) -> str | None:
        """The name of the newest checkpoint that is not damaged."""
        return next(filter(self.is_intact, reversed(self.checkpoints())), None)

    def best_checkpoint(self) -> str | None:
        """The name of the best policy's checkpoint or, if that is lost, one of the same update."""
        if self.is_intact(BEST_CHECKPOINT):
            return BEST_CHECKPOINT
        if (best := self.intact_manifest(self.policy("best"))) is None:
            return None
        prefix = self.checkpoint(best.position).partition("-")[0]
        same_update = (name for name in self.checkpoints() if name.startswith(prefix))
        return next(filter(self.is_intact, same_update), None)

    def resume_point(self) -> Counters:
        """The newest checkpoint's counters, or zeros."""
        name = self.newest_checkpoint()
        return self.manifest(name).position if name else Counters()

    def is_intact(self, name: str) -> bool:
        try:
            return bool(self.files(name))
        except (zipfile.BadZipFile, FileNotFoundError):
            return False

    def manifest(self, name: str) -> Manifest:
        return Manifest.model_validate_json(self.files(name)[MANIFEST])

    def intact_manifest(self, name: str) -> Manifest | None:
        """None if the file is missing or damaged."""
        try:
            return self.manifest(name)
        except (zipfile.BadZipFile, FileNotFoundError):
            return None

    def files(self, name: str) -> dict[str, bytes]:
        return unpack_stored(self.read(name), name)

    def read(self, name: str) -> bytes:
        return self._fs.cat_file(self._path(name))

    def fingerprint(self, name: str) -> str:
        """A value that changes whenever the file is replaced."""
        return self._fs.ukey(self._path(name))

    def write(self, name: str, content: bytes) -> None:
        self._check_may_change()
        write_atomically(self._fs, self._path(name), content, self._check_may_change)

    def delete(self, name: str) -> None:
        self._check_may_change()
        with suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def delete_partial(self, name: str) -> None:
        """Removes what killed writers left of the files whose names begin with `name`."""
        for partial in self._list(name.partition("/")[0], ".partial"):
            if partial.startswith(name):
                self.delete(partial)

    def delete_all_partial(self) -> None:
        """Deletes all partial files, so that no write of an earlier attempt can still finish."""
        if isinstance(self._fs, LocalFileSystem):
            for partial in Path(self._root).rglob("*.partial"):
                partial.unlink(missing_ok=True)

    def delete_all(self) -> None:
        if self._fs.exists(self._root):
            self._fs.rm(self._root, recursive=True)

    def _check_may_change(self) -> None:
        """Raises if these files are no longer the caller's to change."""

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _list(self, folder: str, suffix: str) -> list[str]:
        if not self._fs.exists(self._path(folder)):
            return []
        names = (path.rpartition("/")[2] for path in self._fs.ls(self._path(folder), detail=False))
        return sorted(f"{folder}/{name}" for name in names if name.endswith(suffix))
