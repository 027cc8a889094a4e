"""A folder of compiled graphs, which runs share. An entry's name is a hash of all that made it."""

import hashlib
import logging
import os
import stat
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Self

from replayforge.protocol.cache import BYTES_VARIABLE, DEFAULT_BYTES, FOLDER_VARIABLE

log = logging.getLogger(__name__)

_SUFFIX = ".built"  # no other file is ever deleted
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class BuildCache:
    """It never raises: an entry that is damaged, or cannot be read or written, is a miss."""

    def __init__(self, folder: Path, max_bytes: int = DEFAULT_BYTES) -> None:
        self._folder, self._max_bytes = folder, max_bytes

    @classmethod
    def from_environment(cls) -> Self | None:
        """None if there is no cache, or if another user could put machine code into it."""
        name = os.environ.get(FOLDER_VARIABLE)
        max_bytes = int(os.environ.get(BYTES_VARIABLE, DEFAULT_BYTES))
        if not (name and max_bytes):
            return None
        folder = Path(name)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(folder.stat()):
                raise PermissionError("other users can write to it")
        except OSError as error:
            log.warning("the cache in %s is not used: %s", folder, error)
            return None
        return cls(folder, max_bytes)

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), self._path(key).open("rb") as file:
            checksum, value = file.read(_CHECKSUM_BYTES), file.read()
            if _is_private(os.fstat(file.fileno())) and checksum == _checksum(key, value):
                with suppress(OSError):
                    os.utime(file.fileno())  # the entries that were used last are kept
                return value
        return None

    def put(self, key: str, value: bytes) -> bool:
        """Whether the entry was written. Readers see all of it or none."""
        if _CHECKSUM_BYTES + len(value) > self._max_bytes:
            return False
        partial = f"partial-{uuid.uuid4().hex}"
        try:
            self._make_room(_CHECKSUM_BYTES + len(value))
            with open(self._path(partial), "xb", opener=_open_privately) as file:
                file.write(_checksum(key, value) + value)
            self._path(partial).replace(self._path(key))
        except OSError:
            self.discard(partial)
            return False
        return True

    def discard(self, key: str) -> None:
        with suppress(OSError):
            self._path(key).unlink()

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}{_SUFFIX}"

    def _make_room(self, wanted: int) -> None:
        entries = []
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # another learner has just removed it
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        for _, size, path in sorted(entries, reverse=True):
            wanted += size
            if wanted > self._max_bytes:
                path.unlink(missing_ok=True)


def _checksum(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
