"""The Redis that a controller runs for itself when it is given none."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

from replayforge.service.host import conda_forge
from replayforge.service.host.private_files import private_folder, write_private
from replayforge.service.host.processes import ProcessRef, spawn

VALKEY_VERSION = "9.1.0"
_OLDEST_MAJOR_VERSION = 7
_MAX_SOCKET_PATH_BYTES = 100
_START_SECONDS = 30


def find_server() -> str:
    for path in filter(None, map(shutil.which, ("redis-server", "valkey-server"))):
        banner = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
        if not is_too_old(banner.partition("v=")[2]):
            return path
    return cached_valkey()


def is_too_old(version: str) -> bool:
    major = version.partition(".")[0]
    return major.isdecimal() and int(major) < _OLDEST_MAJOR_VERSION


def cached_valkey() -> str:
    try:
        prefix = conda_forge.install(
            f"valkey-{VALKEY_VERSION}", [f"valkey-server =={VALKEY_VERSION}"]
        )
    except OSError as error:
        advice = "put redis-server or valkey-server on PATH, or set REPLAYFORGE_REDIS_URL"
        raise OSError(f"{error}; {advice}") from error
    return str(prefix / "bin" / "valkey-server")


class PrivateRedis:
    """A detached server on a Unix socket, which ends `linger_seconds` after its owner dies."""

    def __init__(self, folder: Path, linger_seconds: float = 0) -> None:
        self._folder = private_folder(folder.resolve())
        self._linger_seconds = linger_seconds
        self._children: list[subprocess.Popen[bytes]] = []
        self._socket = self._folder / "redis.sock"
        if len(os.fsencode(self._socket)) > _MAX_SOCKET_PATH_BYTES:
            digest = hashlib.sha256(os.fsencode(self._folder)).hexdigest()[:16]
            self._socket = Path(f"/tmp/replayforge-{digest}/redis.sock")
        self.url = f"unix://{quote(str(self._socket))}"

    def ensure_running(self) -> None:
        """Adopts the folder's server, or starts one. The URL stays the same."""
        owner = self._find("owner")
        if owner is None or owner.pid != os.getpid():
            write_private(self._folder / "owner", str(ProcessRef.of(os.getpid())))
        server = self._find("server")
        if server is None:
            self._end("watchdog")
            server = self._start_server()
        if self._find("watchdog") is None:
            arguments = [str(server), str(self._folder / "owner"), str(self._linger_seconds)]
            module = "replayforge.service.host.redis_watchdog"
            self._spawn("watchdog", [sys.executable, "-P", "-m", module, *arguments])

    def stop(self) -> None:
        self._end("server")
        self._end("watchdog")
        while self._children:
            self._children.pop().wait()
        self._socket.unlink(missing_ok=True)
        if self._socket.parent != self._folder:
            shutil.rmtree(self._socket.parent, ignore_errors=True)

    def _start_server(self) -> ProcessRef:
        private_folder(self._socket.parent)
        options = {
            "port": "0",
            "unixsocket": str(self._socket),
            "unixsocketperm": "600",
            "dir": str(self._folder),
            "save": "",
            "appendonly": "no",
            "maxmemory-policy": "noeviction",
            "loglevel": "warning",
        }
        arguments = [part for name, value in options.items() for part in (f"--{name}", value)]
        server = self._spawn("server", [find_server(), *arguments])
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_listening():
            if not server.is_alive() or time.monotonic() > deadline:
                self._end("server")
                raise OSError(f"Redis did not start; see {self._folder / 'server.log'}")
            time.sleep(0.01)
        return server

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as connection:
            return connection.connect_ex(str(self._socket)) == 0

    def _spawn(self, name: str, command: list[str]) -> ProcessRef:
        self._children = [child for child in self._children if child.poll() is None]
        with (self._folder / f"{name}.log").open("ab") as log:
            self._children.append(spawn(command, log))
        process = ProcessRef.of(self._children[-1].pid)
        write_private(self._folder / name, str(process))
        return process

    def _find(self, name: str) -> ProcessRef | None:
        return ProcessRef.alive_in(self._folder / name)

    def _end(self, name: str) -> None:
        if process := self._find(name):
            process.signal(signal.SIGKILL)  # neither process holds anything worth saving
            while process.is_alive():
                time.sleep(0.005)
