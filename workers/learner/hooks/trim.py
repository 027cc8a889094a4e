"""Frees the part of the experience stream that every replica has evicted."""

import time

from replayforge.workers.learner.hooks.base import AfterLaunch, Hook
from replayforge.workers.learner.replay_buffer import ReplayBuffer

_EVERY_SECONDS = 2.0


class TrimHook(Hook):
    def __init__(self, buffer: ReplayBuffer) -> None:
        self._buffer = buffer
        self._trimmed_at = time.monotonic()

    def after_launch(self, step: AfterLaunch) -> None:
        if time.monotonic() - self._trimmed_at > _EVERY_SECONDS:
            self._trimmed_at = time.monotonic()
            self._buffer.trim(step.agreed.oldest_row)
