"""The controller's side of `workers/fork_server.py`, which starts workers with no imports."""

import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from replayforge.api_schema.status import Role
from replayforge.protocol import forks
from replayforge.service.host.processes import ProcessRef, spawn

_PADDING = " " * 40  # leaves room for a fork to write its own command line over the server's
_LOAD_SECONDS = 100  # a server that takes longer is given up
_ANSWER_SECONDS = 0.5  # how long a pass waits for a server that has loaded


class ForkServer:
    """Its process starts on demand, and ends when it is idle or its code is out of date."""

    def __init__(
        self, roles: Sequence[Role], environment: Mapping[str, str], idle_seconds: float
    ) -> None:
        arguments = ["replayforge.workers.fork_server", ",".join(roles), f"{idle_seconds:g}"]
        self._command = [sys.executable, "-P", "-m", *arguments, _PADDING]
        self._environment = environment
        self._is_enabled = sys.platform == "linux" and idle_seconds > 0
        self._processes: list[subprocess.Popen[bytes]] = []  # older ones wait for their forks
        self._requests: socket.socket | None = None
        self.has_answered = False

    def start(self) -> None:
        """Begins to load, unless a server is there already."""
        if any((process.poll() or 0) > 0 for process in self._processes):
            self._is_enabled = False  # it cannot load, and a worker's own log will say why
        self._processes = [process for process in self._processes if process.returncode is None]
        if self._requests and _is_readable(self._requests, 0):  # the server has hung up
            self.abandon()
        if self._is_enabled and not self._requests:
            self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._requests.setblocking(False)
            with theirs:
                server = spawn(
                    self._command, subprocess.DEVNULL, self._environment, theirs.fileno()
                )
            self._processes.append(server)

    def fork(self, request: forks.Request, output: IO[bytes]) -> "Fork | None":
        """None if no server can be asked."""
        self.start()
        if not self._requests:
            return None
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        try:
            with theirs:
                descriptors = [theirs.fileno(), output.fileno()]
                socket.send_fds(self._requests, [request.encode()], descriptors)
        except OSError:
            ours.close()
            return None
        if self.has_answered:
            _is_readable(ours, _ANSWER_SECONDS)
        return Fork(self, ours)

    def abandon(self) -> None:
        """Sends the server no more requests. It ends after its last fork."""
        if self._requests:
            self._requests.close()
        self._requests, self.has_answered = None, False

    def close(self) -> None:
        """Ends the servers. Their forks go on."""
        self.abandon()
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()


class Fork:
    """One requested worker. It is pending, and then has a `process` or was refused."""

    def __init__(self, server: ForkServer, channel: socket.socket) -> None:
        self._server, self._channel = server, channel
        self._deadline = time.monotonic() + _LOAD_SECONDS
        self.process: ProcessRef | None = None
        self.returncode: int | None = None  # stays None if the server dies before the worker

    def is_pending(self) -> bool:
        """Whether the server has yet to answer. If it refused, `process` stays None."""
        if not _is_readable(self._channel, 0):
            if time.monotonic() < self._deadline:
                return True
            self._server.abandon()
        elif (pid := self._receive(forks.FORKED)) is not None:
            self._server.has_answered = True
            self.process = ProcessRef.if_exists(pid)
        if self.process is None:
            self._channel.close()
        return False

    def start(self) -> None:
        with suppress(OSError):  # it was killed, which `has_ended` will show
            self._channel.send(forks.START)

    def cancel(self) -> None:
        """Keeps a pending worker from ever starting."""
        self._channel.close()
        self.returncode = -signal.SIGTERM

    def has_ended(self) -> bool:
        if self.process and self.process.is_alive():
            return False
        if self._channel.fileno() >= 0:
            with self._channel:
                if _is_readable(self._channel, _ANSWER_SECONDS):
                    self.returncode = self._receive(forks.EXITED)
        return True

    def _receive(self, wanted: bytes) -> int | None:
        with suppress(OSError):
            if message := self._channel.recv(forks.MAX_BYTES):
                word, number = forks.decode(message)
                return number if word == wanted else None
        return None


def _is_readable(connection: socket.socket, seconds: float) -> bool:
    poll = select.poll()  # `select.select` takes no descriptor above 1023
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(1000 * seconds))
