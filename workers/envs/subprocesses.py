"""Steps each environment in a process of its own, so that slow simulators work at the same time."""

import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.subprocess_messages import ReplyCodec, Setup, raise_if_error
from replayforge.workers.envs.vector import TimeSteps
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.errors import EnvironmentFault

_MODULE = "replayforge.workers.envs.subprocess_main"
_POLL_SECONDS = 0.5
_CLOSE_SECONDS = 5.0  # for the environments' own `close`, before they are killed


class SubprocessEnvs:
    """`VectorEnvs`. Each process runs a `CheckedEnv`, and `reset` starts them."""

    def __init__(
        self,
        spec: EnvSpec,
        environment: EnvironmentSpec,
        seeds: Sequence[int],
        activity: ActivityTracker | None = None,
    ) -> None:
        self._spec, self._environment, self._seeds = spec, environment, seeds
        self._activity = activity or ActivityTracker()
        self._codec = ReplyCodec(environment)
        self._children: list[_Child] = []

    def reset(self) -> TimeSteps:
        setups, path = [], list(map(str, sys.path))
        for index, seed in enumerate(self._seeds):
            self._children.append(_Child(index))
            setup = Setup(
                env=self._spec,
                environment=self._environment,
                index=index,
                seed=seed,
                module_path=path,
            )
            setups.append(setup.model_dump_json().encode())
        return self._exchange(setups)

    def step(self, actions: np.ndarray) -> TimeSteps:
        encoded = np.asarray(actions, self._environment.actions.encoded_dtype)
        return self._exchange([action.tobytes() for action in encoded])

    def close(self) -> None:
        for child in self._children:
            child.connection.close()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for child in self._children:
            child.end(max(0, deadline - time.monotonic()))

    def _exchange(self, requests: list[bytes]) -> TimeSteps:
        """Sends every request before it awaits a reply. The heartbeat notices a hung process."""
        replies = []
        try:
            for child, request in zip(self._children, requests, strict=True):
                self._activity.enter_environment(child.index)
                with suppress(ConnectionError):  # `receive` says how the process ended
                    child.connection.send_bytes(request)
            for child in self._children:
                self._activity.enter_environment(child.index)
                replies.append(child.receive())
        finally:
            self._activity.leave_environment()
        return self._codec.decode(replies)


class _Child:
    def __init__(self, index: int) -> None:
        self.index = index
        self.connection, child_end = Pipe()
        with child_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", _MODULE, str(child_end.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # standard error, since `run --inline` prints its result on stdout
                pass_fds=[child_end.fileno()],
            )

    def receive(self) -> bytes:
        with suppress(EOFError, OSError):
            # A fork of the simulator may keep the connection open after the process has died.
            while not self.connection.poll(_POLL_SECONDS) and self._process.poll() is None:
                pass
            if self.connection.poll():
                raise_if_error(reply := self.connection.recv_bytes())
                return reply
        code = self.end(_CLOSE_SECONDS)
        how = f"exited with code {code}"
        if code < 0:
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        raise EnvironmentFault(f"environment {self.index} failed: its process {how}")

    def end(self, seconds: float) -> int:
        """Waits for the process, and kills it after `seconds`. Returns its exit code."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        self._process.kill()
        return self._process.wait()
