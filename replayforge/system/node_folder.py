"""A private folder that a run's workers on one machine share, and that goes with the last of them.

Each user of a folder holds a shared lock on it, which the kernel frees however that process ends.
So a folder that can be locked exclusively is unused.
"""

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

VARIABLE = "REPLAYFORGE_NODE_DIR"
_MEMORY = Path("/dev/shm")
_JOIN_TRIES = 5
_RETRY_SECONDS = 0.02


def default_root() -> Path:
    if given := os.environ.get(VARIABLE):
        return Path(given)
    return _MEMORY if os.access(_MEMORY, os.W_OK) else Path(tempfile.gettempdir())


def remove_unused(root: Path | None = None) -> None:
    """Removes this user's folders that no process holds, such as those of killed workers."""
    with suppress(OSError):
        for path in (root or default_root()).glob(f"{_prefix()}*"):
            with suppress(OSError):
                descriptor = _lock(path, fcntl.LOCK_EX)
                shutil.rmtree(path, ignore_errors=True)
                os.close(descriptor)


class NodeFolder:
    """Open its files through `descriptor`, since another user could take the path once it is free.

    Raises `OSError` if the folder cannot be made, or if its name is a link or another user's.
    """

    def __init__(self, name: str, root: Path | None = None) -> None:
        self.path = (root or default_root()) / f"{_prefix()}{name}"
        remove_unused(self.path.parent)
        for _ in range(_JOIN_TRIES - 1):
            with suppress(FileNotFoundError, BlockingIOError):  # another process is removing it
                self.descriptor = self._join()
                return
            time.sleep(_RETRY_SECONDS)
        self.descriptor = self._join()

    def leave(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)  # closing is not enough after a fork
        os.close(self.descriptor)
        remove_unused(self.path.parent)

    def _join(self) -> int:
        with suppress(FileExistsError):
            self.path.mkdir(mode=0o700)
        descriptor = _lock(self.path, fcntl.LOCK_SH)
        os.fchmod(descriptor, 0o700)
        return descriptor


def _prefix() -> str:
    return f"replayforge-node-{os.getuid()}-"


def _lock(path: Path, kind: int) -> int:
    """Never waits. Raises `OSError` unless `path` is this user's folder, and can be locked."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        opened = os.fstat(descriptor)
        if opened.st_uid != os.getuid():
            raise PermissionError(f"{path} belongs to another user")
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        if not os.path.samestat(opened, path.lstat()):
            raise FileNotFoundError(f"{path} was replaced")
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
