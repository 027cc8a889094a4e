"""The data folder: its token, and the address of its live controller."""

import secrets
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock
from pydantic import BaseModel

from replayforge._service.files import private_folder, write_private
from replayforge._service.processes import ProcessRef


class Address(BaseModel):
    url: str
    process: ProcessRef
    is_temporary: bool  # started by `run`, and ends with it


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.token_file = path / "token"
        self._address_file = path / "controller.json"

    def lock(self, name: str) -> BaseFileLock:
        return FileLock(private_folder(self.path) / f"{name}.lock")

    def ensure_token(self) -> str:
        with self.lock("token"):
            if not self.token():
                write_private(self.token_file, secrets.token_urlsafe(32))
        return self.token()

    def token(self) -> str:
        return self.token_file.read_text().strip() if self.token_file.exists() else ""

    def announce(self, address: Address) -> None:
        write_private(self._address_file, address.model_dump_json())

    def withdraw(self) -> None:
        self._address_file.unlink(missing_ok=True)

    def live_controller(self) -> Address | None:
        """Never a dead one's address, since anyone may have taken over its port."""
        with suppress(FileNotFoundError):
            address = Address.model_validate_json(self._address_file.read_bytes())
            if address.process.is_alive():
                return address
        return None
