"""Packs a folder of this user's, and remembers which snapshots of code are theirs."""

from contextlib import suppress
from pathlib import Path

from replayforge.protocol.code_zip import CodeTooLarge, CodeZip, pack
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.private_files import private_folder
from replayforge.system.project_files import OWN_RULES, project_files

_DATA_FOLDER_SIGNS = ("replayforge.db", "controller.lock")


class OwnCode:
    def __init__(self, data_dir: Path, artifacts_location: str) -> None:
        self._data_dir, self._artifacts = data_dir, Path(artifacts_location)
        self._marks = data_dir / "own-code"

    def pack(self, folder: Path, as_package: bool = False) -> CodeZip:
        """Packs what is in the folder or, `as_package`, the folder itself. Raises `ValueError`."""
        if not (folder := folder.expanduser().resolve()).is_dir():
            raise ValueError(f"{folder} is not a folder")
        if self._is_private(folder):
            raise ValueError(f"{folder} is a data folder; give your code a folder of its own")
        prefix, files = f"{folder.name}/" * as_package, project_files(folder, self._is_private)
        try:
            code = CodeZip(pack((prefix + name, path) for name, path in files))
        except CodeTooLarge as error:
            raise ValueError(f"{error}. Leave some out with .gitignore or {OWN_RULES}") from None
        except (ValueError, PermissionError) as error:
            raise ValueError(f"cannot pack {folder}: {error}") from None
        with suppress(OSError):  # a client needs no data folder
            DataFolder(self._data_dir).create()
            (private_folder(self._marks) / code.id).touch()
        return code

    def has_packed(self, code_id: str) -> bool:
        return (self._marks / code_id).exists()

    def _is_private(self, folder: Path) -> bool:
        """A data folder holds tokens, and the artifacts hold everybody's runs."""
        is_data_folder = any((folder / sign).exists() for sign in _DATA_FOLDER_SIGNS)
        return is_data_folder or folder in (self._data_dir, self._artifacts)
