"""Runs the trainer's compiled calls in the background, so that the learner can sample meanwhile."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import NamedTuple

import numpy as np

from replayforge.workers.learner.trainer import Batches, Trainer, TrainResult


class FinishedCall(NamedTuple):
    ids: np.ndarray  # [updates, B], of the windows that it trained on
    outcome: TrainResult


class AsyncTrainer:
    """At most one call is in flight."""

    def __init__(self, trainer: Trainer, executor: Executor) -> None:
        self._trainer = trainer
        self._executor = executor
        self._in_flight: tuple[np.ndarray, Future[TrainResult]] | None = None

    @property
    def is_busy(self) -> bool:
        return self._in_flight is not None

    def compile(self) -> Future[TrainResult]:
        return self._submit(self._trainer.compile)

    def launch(self, ids: np.ndarray, batches: Batches, first_update: int, env_steps: int) -> None:
        """Starts one update for each row of `ids`."""
        train = partial(self._trainer.train, batches, first_update, len(ids), env_steps)
        self._in_flight = ids, self._submit(train)

    def poll(self) -> FinishedCall | None:
        """As `wait`, but None if the call is still running."""
        return self.wait() if self._in_flight and self._in_flight[1].done() else None

    def wait(self) -> FinishedCall | None:
        """Returns the call in flight once it has finished, or None if there is none."""
        if self._in_flight is None:
            return None
        (ids, future), self._in_flight = self._in_flight, None
        return FinishedCall(ids, future.result())

    def close(self) -> None:
        self._executor.shutdown(wait=False)

    def _submit(self, call: Callable[[], TrainResult]) -> Future[TrainResult]:
        """Returns once the compiled call has started, and so has released the GIL."""
        is_launched = self._trainer.is_launched
        is_launched.clear()
        future = self._executor.submit(call)
        future.add_done_callback(lambda _: is_launched.set())  # in case it fails before that
        is_launched.wait()
        return future
