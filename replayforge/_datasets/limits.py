"""What an upload may unpack to."""

import errno
import os
import shutil
from pathlib import Path

from replayforge._exchange.artifacts import SPARED_BYTES

DEFAULT_MAX_BYTES = 4 * 2**30
MAX_ENTRIES = 50_000_000  # along an array's first axis; each costs memory however small it is
MAX_ARRAYS = 256


class BadDataset(ValueError):
    """The file is at fault. The message says how."""


class DatasetTooLarge(BadDataset):
    pass


class Allowance:
    """Is charged the size that a file declares for a part, before the part is read."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._spent = 0

    def charge(self, name: str, size: int) -> None:
        self._spent += size
        if self._spent > self._max_bytes:
            raise DatasetTooLarge(
                f"with {name} the dataset unpacks to {self._spent} bytes, and the limit is "
                f"{self._max_bytes} (REPLAYFORGE_MAX_DATASET_BYTES)"
            )


def require_room(folder: Path, size: int) -> None:
    """An upload must not take the last of a disk from the records that may share it."""
    if shutil.disk_usage(folder).free < size + SPARED_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
