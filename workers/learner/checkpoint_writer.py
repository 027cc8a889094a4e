"""Writes replay and checkpoints while training goes on."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.replay.segments import Segment, write_segment
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.experience_reader import Entry

log = logging.getLogger(__name__)

_SEGMENT_BYTES = 2**25
_MOST_WAITING = 4  # with slower storage, training waits rather than fill the memory


class Saver:
    """One thread does all in order, so a checkpoint appears only after the replay that it lists.
    What goes wrong there is raised by a later call."""

    def __init__(self, context: Context, start: Checkpoint) -> None:
        self._context = context
        self._segments = list(start.replay.segments)
        self._entries: list[Entry] = []
        self._bytes = 0
        self._executor = context.clock.executor()
        self._jobs: deque[Future[None]] = deque()
        self._checkpoint_job: Future[None] | None = None
        self.has_unlisted_files = False
        self._listed: dict[str, Sequence[Segment]] = {}  # by the checkpoints that are kept

    @property
    def is_saving(self) -> bool:
        """Whether a checkpoint has yet to be written. Replay alone may keep it busy for ever."""
        self._collect()
        return self._checkpoint_job in self._jobs

    def keep(self, entry: Entry) -> None:
        if self._segments and entry.end <= self._segments[-1].end:
            return
        self._entries.append(entry)
        self._bytes += len(entry.payload)
        if self._bytes >= _SEGMENT_BYTES:
            self._close_segment()
            self.has_unlisted_files = True

    def save(self, checkpoint: Checkpoint, oldest_row: int) -> None:
        self._close_segment()
        self._segments = [segment for segment in self._segments if segment.end > oldest_row]
        replay = checkpoint.replay.model_copy(update={"segments": list(self._segments)})
        self._submit(partial(self._publish, replace(checkpoint, replay=replay)))
        self._checkpoint_job = self._jobs[-1] if self._jobs else None
        self.has_unlisted_files = False

    def wait(self) -> None:
        while self._jobs:
            self._jobs.popleft().result()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _collect(self) -> None:
        while self._jobs and self._jobs[0].done():
            self._jobs.popleft().result()

    def _close_segment(self) -> None:
        if self._entries:
            segment = Segment(self._entries[-1].end, self._context.link.worker.attempt)
            self._segments.append(segment)
            self._submit(partial(write_segment, self._context.artifacts, segment, self._entries))
            self._entries, self._bytes = [], 0

    def _submit(self, job: Callable[[], None]) -> None:
        self._collect()
        if len(self._jobs) >= _MOST_WAITING:
            self._jobs.popleft().result()
        self._jobs.append(
            self._executor.submit(_after, self._jobs[-1] if self._jobs else None, job)
        )

    def _publish(self, checkpoint: Checkpoint) -> None:
        artifacts, position = self._context.artifacts, checkpoint.position
        name = artifacts.checkpoint(position)
        artifacts.write(name, checkpoint.encode())
        self._listed[name] = checkpoint.replay.segments
        log.info("checkpoint at %d updates, %d steps", position.updates, position.env_steps)
        self._prune(name)

    def _prune(self, newest: str) -> None:
        """Also drops what sorts after `newest`: damaged, or of a past that was rolled back."""
        artifacts = self._context.artifacts
        names, segments = artifacts.checkpoints(), artifacts.replay_files()
        earlier = (name for name in names if name <= newest)
        kept = [name for name in earlier if name in self._listed or artifacts.is_whole(name)]
        kept = kept[-self._context.spec.checkpoint.keep :]
        for name in set(names) - set(kept):
            artifacts.delete(name)
        for name in set(kept) - set(self._listed):
            self._listed[name] = Checkpoint.read(artifacts, name).replay.segments
        self._listed = {name: self._listed[name] for name in kept}
        needed = {segment.name for listed in self._listed.values() for segment in listed}
        for name in set(segments) - needed:
            artifacts.delete(name)


def _after(earlier: Future[None] | None, job: Callable[[], None]) -> None:
    """No checkpoint may list a segment that could not be written."""
    if earlier:
        earlier.result()
    job()
