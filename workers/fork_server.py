"""Loads the workers' libraries once, and then forks a worker for each of its controller's requests.

`python -m replayforge.workers.fork_server ROLES IDLE_SECONDS PADDING`, on Linux. It runs no user
code and no TensorFlow operation, so a fork starts as a new process would, but for its hash seed.
`replayforge.protocol.forks` has the messages.
"""

import ctypes
import importlib
import io
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from replayforge.protocol import forks
from replayforge.system.imports import imports_without_gc
from replayforge.system.loaded_code import LoadedCode
from replayforge.workers import __main__ as worker

_PR_SET_PDEATHSIG = 1


class _Job(NamedTuple):
    request: forks.Request
    channel: socket.socket
    output: int


class _Server:
    def __init__(self, code: LoadedCode, idle_seconds: float) -> None:
        self._code, self._idle_seconds = code, idle_seconds
        self._requests = socket.socket(fileno=os.dup(sys.stdin.fileno()))
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), sys.stdin.fileno())
        self._channels: dict[int, socket.socket] = {}  # by the pid of their worker
        self._signals, self._signal_writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(self._signal_writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> _Job | None:
        """Returns a job in each fork. The server returns once it is closed and its forks ended."""
        while self._is_open or self._channels:
            poll = select.poll()
            for descriptor in (self._signals, self._requests.fileno())[: 1 + self._is_open]:
                poll.register(descriptor, select.POLLIN)
            ready = dict(poll.poll(None if self._channels else 1000 * self._idle_seconds))
            if not ready:
                return None
            if self._signals in ready:
                self._report_exits()
            if self._requests.fileno() in ready and (job := self._take_job()):
                if not (pid := os.fork()):
                    self._leave_to_parent()
                    return job
                self._channels[pid] = job.channel
                os.close(job.output)
        return None

    @property
    def _is_open(self) -> bool:
        return self._requests.fileno() >= 0

    def _take_job(self) -> _Job | None:
        message, descriptors, _, _ = socket.recv_fds(self._requests, forks.MAX_BYTES, 2)
        if len(descriptors) == 2 and self._code.is_current():
            channel, output = descriptors
            return _Job(forks.Request.decode(message), socket.socket(fileno=channel), output)
        self._requests.close()
        for descriptor in descriptors:
            os.close(descriptor)
        return None

    def _report_exits(self) -> None:
        os.read(self._signals, 2**16)
        while self._channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with suppress(OSError), self._channels.pop(ended[0]) as channel:
                channel.send(forks.encode(forks.EXITED, os.waitstatus_to_exitcode(ended[1])))

    def _leave_to_parent(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        for descriptor in (self._signals, self._signal_writer):
            os.close(descriptor)
        for each in (self._requests, *self._channels.values()):
            each.close()


def _load(roles: list[str]) -> LoadedCode:
    started_ns = time.time_ns()
    worker.prepare()
    with imports_without_gc():
        from replayforge.api_schema.status import Role
        from replayforge.workers.runtime.runner import load_worker

        for role in roles:
            load_worker(Role(role))
    return LoadedCode(started_ns)


def _work(job: _Job) -> None:
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, worker.STOP_SIGNALS)
    _redirect_output(job.output)
    _show_as([sys.executable, *job.request.arguments])
    may_start = False
    with suppress(OSError), job.channel as channel:
        channel.send(forks.encode(forks.FORKED, os.getpid()))
        may_start = channel.recv(forks.MAX_BYTES) == forks.START
    if not may_start:
        os._exit(0)
    os.environ.update(job.request.variables)
    importlib.invalidate_caches()  # a user's module may be newer than the server
    sys.argv[1:] = job.request.arguments[job.request.arguments.index("-m") + 2 :]
    worker.run(*sys.argv[1:])


def _redirect_output(pipe: int) -> None:
    """The streams are made anew, since the old ones remember that the server's output can seek."""
    for name in ("stdout", "stderr"):
        old = getattr(sys, name)
        os.dup2(pipe, old.fileno())
        raw = io.FileIO(old.fileno(), "w", closefd=False)
        new = io.TextIOWrapper(raw, old.encoding, old.errors, write_through=True)
        raw.name, new.mode = old.name, old.mode  # type: ignore[misc]
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    os.close(pipe)


def _show_as(command: list[str]) -> None:
    """Overwrites the server's command line, so that `ps` tells which worker this is."""
    with suppress(OSError, ValueError):  # some sandboxes do not say where it lies
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        start, end = map(int, fields[45:47])  # arg_start and arg_end
        text = b"\0".join(map(os.fsencode, command))
        if len(text) < end - start:
            ctypes.memmove(start, text.ljust(end - start, b"\0"), end - start)


def main(roles: str, idle_seconds: str, _padding: str) -> None:
    # The kernel ends the server with its controller, even during the imports. Forks live on.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    code = _load(roles.split(","))
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        sys.exit("a library has started a thread, which a fork would lack")
    if job := _Server(code, float(idle_seconds)).serve():
        _work(job)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
