"""How time passes for a worker: for real, or not at all when workers take turns in one thread."""

import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Clock(Protocol):
    can_wait: bool  # whether other workers go on while this one waits

    def now(self) -> float:
        """Seconds, for decisions that depend on speed. Measurements use `time.monotonic`."""

    def delay(self, seconds: float) -> float:
        """How much of a wait of `seconds` the worker should make."""

    def executor(self) -> Executor:
        """A new executor, which runs jobs one at a time and in order."""


class RealClock:
    can_wait = True
    now = staticmethod(time.monotonic)  # an actor calls it at every step

    def delay(self, seconds: float) -> float:
        return seconds

    def executor(self) -> Executor:
        return ThreadPoolExecutor(1)


class LockstepClock:
    """Stands still, never waits and starts no thread, so that one seed gives one result."""

    can_wait = False

    def now(self) -> float:
        return 0.0

    def delay(self, seconds: float) -> float:
        return 0.0

    def executor(self) -> Executor:
        return _ImmediateExecutor()


class _ImmediateExecutor(Executor):
    """Runs each job in the caller's thread, where a debugger can follow it."""

    def submit(self, job: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(job(*args, **kwargs))
        return future
