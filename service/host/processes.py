"""Detached processes, which a later controller can find again."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Self

import psutil

_CLOCK_TICK_SECONDS = 0.01


def _start_time(process: psutil.Process) -> float:
    # Linux counts from boot, and the time of boot moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


class ProcessRef(NamedTuple):
    """A pid and a start time, since a pid alone can be reused by another process."""

    pid: int
    started: float

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, _start_time(psutil.Process(pid)))

    @classmethod
    def if_exists(cls, pid: int) -> Self | None:
        try:
            return cls.of(pid)
        except psutil.NoSuchProcess:
            return None

    @classmethod
    def parse(cls, text: str) -> Self:
        pid, started = text.split(":")
        return cls(int(pid), float(started))

    @classmethod
    def alive_in(cls, file: Path) -> Self | None:
        """The process that `file` names, if there is such a file and the process still runs."""
        try:
            process = cls.parse(file.read_text())
        except (FileNotFoundError, ValueError):  # a power cut can leave the file empty
            return None
        return process if process.is_alive() else None

    def __str__(self) -> str:
        return f"{self.pid}:{self.started}"

    def is_alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            is_same = abs(_start_time(process) - self.started) < _CLOCK_TICK_SECONDS / 2
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def signal(self, number: int) -> None:
        if self.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def spawn(
    command: Sequence[str],
    output: IO[bytes] | int,
    environment: Mapping[str, str] | None = None,
    stdin: int = subprocess.DEVNULL,
    inherited: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """Starts a process in its own session, so that it outlives this one and gets no Ctrl-C."""
    return subprocess.Popen(
        command,
        stdin=stdin,
        stdout=output,
        stderr=subprocess.STDOUT,
        env=environment,
        pass_fds=inherited,
        start_new_session=True,
    )
