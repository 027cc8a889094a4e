"""What the actors of a node share: the newest weights that any has fetched, and their next turn.

No actor ever waits for another, so one that is frozen or killed holds up the rest only briefly.
"""

import mmap
import os
import secrets
import time
from contextlib import suppress
from typing import BinaryIO, NamedTuple, Protocol, Self

from replayforge.system.node_folder import NodeFolder

_WEIGHTS = "weights"
_TURN = "turn"  # an empty file, whose modification time is that of the node's next turn
_FETCH_SECONDS = 2.0  # after this long, another actor takes over a fetch


class Version(NamedTuple):
    """Later weights have a greater version, even if a restarted learner has made fewer updates."""

    attempt: int = 0  # of the learner
    updates: int = 0

    @classmethod
    def parse(cls, text: bytes) -> Self:
        return cls(*map(int, text.split(b":"))) if text else cls()

    def __str__(self) -> str:
        return f"{self.attempt}:{self.updates}"


class Published(NamedTuple):
    version: Version
    at: float  # on Redis's clock
    weights: bytes | memoryview


class WeightCache(Protocol):
    def read(self, newer_than: Version) -> Published | None: ...

    def write(self, published: Published) -> None: ...

    def claim_turn(self) -> bool:
        """True if the caller should fetch now. It must then call `set_next_turn`."""

    def set_next_turn(self, seconds: float) -> None: ...

    def close(self) -> None: ...


class NoCache:
    """For an actor that shares with no other."""

    def __init__(self) -> None:
        self._next_turn = 0.0

    def read(self, newer_than: Version) -> Published | None:
        return None

    def write(self, published: Published) -> None:
        pass

    def claim_turn(self) -> bool:
        return time.monotonic() >= self._next_turn

    def set_next_turn(self, seconds: float) -> None:
        self._next_turn = time.monotonic() + seconds

    def close(self) -> None:
        pass


class NodeCache:
    """Raises `OSError` if the folder fails. After a failed write it does so for every actor."""

    def __init__(self, folder: NodeFolder) -> None:
        self._folder, self._at = folder, folder.descriptor
        try:
            with suppress(FileExistsError):
                self._open(_TURN, "xb").close()
        except OSError:
            folder.leave()
            raise

    def read(self, newer_than: Version) -> Published | None:
        with suppress(FileNotFoundError), self._open(_WEIGHTS, "rb") as file:
            text, at = file.readline().split()
            if (version := Version.parse(text)) > newer_than:
                # The file is replaced and never changed, so the mapping stays whole.
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                return Published(version, float(at), memoryview(mapped)[file.tell() :])
        return None

    def write(self, published: Published) -> None:
        partial = f"partial-{secrets.token_hex(8)}"
        try:
            with self._open(partial, "xb") as file:
                file.write(f"{published.version} {published.at}\n".encode())
                file.write(published.weights)
            os.replace(partial, _WEIGHTS, src_dir_fd=self._at, dst_dir_fd=self._at)
        except OSError:
            for name in (partial, _WEIGHTS, _TURN):
                with suppress(OSError):
                    os.unlink(name, dir_fd=self._at)
            raise

    def claim_turn(self) -> bool:
        """Two actors may both win a claim. That costs one more fetch, within the run's budget."""
        turn, now = os.stat(_TURN, dir_fd=self._at), time.time()
        if turn.st_ctime <= now < turn.st_mtime:  # with a later ctime, the clock was set back
            return False
        self.set_next_turn(_FETCH_SECONDS)
        return True

    def set_next_turn(self, seconds: float) -> None:
        due = time.time() + seconds
        os.utime(_TURN, (due, due), dir_fd=self._at)

    def close(self) -> None:
        self._folder.leave()

    def _open(self, name: str, mode: str) -> BinaryIO:
        def opener(path: str, flags: int) -> int:
            return os.open(path, flags, 0o600, dir_fd=self._at)

        return open(name, mode, opener=opener)  # type: ignore[return-value]
