"""The data folder: its tokens, and the address of its live controller."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock
from pydantic import BaseModel, ValidationError

from replayforge.service.host.private_files import write_private
from replayforge.service.host.processes import ProcessRef

_BALLAST_BYTES = 4 * 2**20


class Address(BaseModel):
    url: str
    process: ProcessRef
    is_temporary: bool  # the controller was started by `run`, and ends with that command


def read_token(file: Path) -> str:
    """The token in the file, or an empty string if there is no such file."""
    with suppress(FileNotFoundError):
        return file.read_text().strip()
    return ""


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.token_file = path / "token"
        self.metrics_token_file = path / "metrics-token"
        self._address_file = path / "controller.json"

    def create(self) -> Path:
        """A folder that already holds files, such as a home folder, keeps its mode."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.stat().st_uid == os.getuid() and not any(self.path.iterdir()):
            self.path.chmod(0o700)
        return self.path

    def lock(self, name: str) -> BaseFileLock:
        return FileLock(self.create() / f"{name}.lock")

    def update_ballast(self) -> None:
        """Reserves disk space in a file, and frees it on a full disk so that records still save."""
        ballast, free = self.path / "ballast", shutil.disk_usage(self.path).free
        if free < _BALLAST_BYTES // 4:
            ballast.unlink(missing_ok=True)
        elif free > 8 * _BALLAST_BYTES and not ballast.exists():
            with suppress(OSError):  # a quota, say, which must not stop the controller
                ballast.write_bytes(secrets.token_bytes(_BALLAST_BYTES))  # zeros might take no room

    def ensure_token(self) -> str:
        return read_token(self._ensure_filled(self.token_file))

    def ensure_metrics_token_file(self) -> Path:
        return self._ensure_filled(self.metrics_token_file)

    def token(self) -> str:
        return read_token(self.token_file)

    def write_address(self, address: Address) -> None:
        write_private(self._address_file, address.model_dump_json())

    def remove_address(self) -> None:
        self._address_file.unlink(missing_ok=True)

    def live_controller(self) -> Address | None:
        """The address of this user's running controller. No other may be sent the token."""
        with suppress(FileNotFoundError, ValidationError):  # a power cut can empty the file
            address = Address.model_validate_json(self._address_file.read_bytes())
            is_ours = self._address_file.stat().st_uid == os.getuid()
            if is_ours and address.process.is_alive():
                return address
        return None

    def _ensure_filled(self, token_file: Path) -> Path:
        with self.lock("token"):
            if not read_token(token_file):
                write_private(token_file, secrets.token_urlsafe(32))
        return token_file
