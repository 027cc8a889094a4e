"""Packs a folder of this user's, and remembers which snapshots of code are theirs."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from replayforge.protocol.code_zip import CodeTooLarge, CodeZip, pack
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.private_files import private_folder
from replayforge.system.project_files import OWN_RULES, ProjectFiles

_DATA_FOLDER_SIGNS = ("replayforge.db", "controller.lock")
_MAX_SHOWN_NAMES = 8


class Packed(NamedTuple):
    code: CodeZip
    note: str  # says what was left out, if anything was


class OwnCode:
    def __init__(self, data_dir: Path, artifacts_location: str) -> None:
        self._data_dir, self._artifacts = data_dir, Path(artifacts_location)
        self._marks = data_dir / "own-code"

    def pack(self, folder: Path) -> Packed:
        """Raises `ValueError`."""
        if not (folder := folder.expanduser().resolve()).is_dir():
            raise ValueError(f"{folder} is not a folder")
        if self._is_private(folder):
            raise ValueError(f"{folder} is a data folder; give your code a folder of its own")
        files = ProjectFiles(folder, self._is_private)
        try:
            code = CodeZip(pack(files))
        except CodeTooLarge as error:
            raise ValueError(f"{error}. Leave some out with .gitignore or {OWN_RULES}") from None
        except (ValueError, PermissionError) as error:
            raise ValueError(f"cannot pack {folder}: {error}{_note(files.left_out)}") from None
        with suppress(OSError):  # a client needs no data folder
            DataFolder(self._data_dir).create()
            (private_folder(self._marks) / code.id).touch()
        return Packed(code, _note(files.left_out))

    def packed_ids(self) -> set[str]:
        return {mark.name for mark in self._marks.glob("*")}

    def _is_private(self, folder: Path) -> bool:
        """A data folder holds tokens, and the artifacts hold everybody's runs."""
        is_data_folder = any((folder / sign).exists() for sign in _DATA_FOLDER_SIGNS)
        return is_data_folder or folder in (self._data_dir, self._artifacts)


def _note(left_out: list[str]) -> str:
    if not left_out:
        return ""
    shown = sorted(left_out, key=lambda name: name.startswith("."))[:_MAX_SHOWN_NAMES]
    more = f" and {len(left_out) - len(shown):,} more" * (len(left_out) > len(shown))
    return f". Left out: {', '.join(shown)}{more} (a line `!NAME` in {OWN_RULES} packs one)"
