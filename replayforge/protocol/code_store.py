"""The snapshots of code among the artifacts.

`code/ID.zip` is a snapshot. Several databases may share the artifacts, so each one that needs a
snapshot keeps an empty `code/ID.INSTALLATION.claim` beside it. The zip goes with the last claim.
"""

from contextlib import suppress
from fnmatch import fnmatchcase

from replayforge.protocol.artifacts import write_atomically
from replayforge.protocol.code_zip import CodeZip, InvalidCode
from replayforge.protocol.storage import open_storage


def verified(content: bytes, code_id: str) -> CodeZip:
    if (code := CodeZip(content)).id != code_id:
        raise InvalidCode("its files are not those that its id names")
    return code


class CodeStore:
    def __init__(self, url: str) -> None:
        self._fs, root = open_storage(url)
        self._root = f"{root}/code"

    def read(self, code_id: str) -> bytes:
        """Raises `FileNotFoundError`. Only `verified` checks for damage."""
        return self._fs.cat_file(f"{self._root}/{code_id}.zip")

    def write(self, code_id: str, content: bytes) -> None:
        write_atomically(self._fs, f"{self._root}/{code_id}.zip", content)

    def claim(self, code_id: str, installation: str) -> None:
        write_atomically(self._fs, self._claim(code_id, installation), b"")

    def claimed_by(self, installation: str) -> set[str]:
        claims = self._find(f"*.{installation}.claim")
        return {path.rpartition("/")[2].partition(".")[0] for path in claims}

    def claimed_at(self, code_id: str, installation: str) -> float:
        return self._fs.modified(self._claim(code_id, installation)).timestamp()

    def release(self, code_id: str, installation: str) -> None:
        """Drops a claim. The last one takes the zip, and what killed writers left of it."""
        own = self._claim(code_id, installation)
        others = [path for path in self._find(f"{code_id}.*") if path != own]
        is_shared = any(path.endswith(".claim") for path in others)
        for path in [own] if is_shared else [*others, own]:
            with suppress(FileNotFoundError):
                self._fs.rm_file(path)

    def _claim(self, code_id: str, installation: str) -> str:
        return f"{self._root}/{code_id}.{installation}.claim"

    def _find(self, pattern: str) -> list[str]:
        paths = self._fs.ls(self._root, detail=False) if self._fs.exists(self._root) else []
        return [path for path in paths if fnmatchcase(path.rpartition("/")[2], pattern)]
