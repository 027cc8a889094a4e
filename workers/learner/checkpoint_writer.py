"""Writes replay segments and checkpoints in the background, while training goes on."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.learner.replay_files import Segment, write_segment
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.experience_reader import StreamEntry

log = logging.getLogger(__name__)

_SEGMENT_BYTES = 2**25
_MAX_PENDING_JOBS = 4  # with slower storage, training waits rather than fill the memory


class CheckpointWriter:
    """Jobs run in order, so a checkpoint appears only after the segments that it lists. A job's
    error is raised by a later call."""

    def __init__(self, context: Context, start: Checkpoint) -> None:
        self._context = context
        self._segments = list(start.replay.segments)
        self._entries: list[StreamEntry] = []  # of the next segment
        self._entry_bytes = 0
        self._executor = context.clock.executor()
        self._jobs: deque[Future[None]] = deque()
        self._checkpoint_job: Future[None] | None = None
        self._segments_by_checkpoint: dict[str, Sequence[Segment]] = {}
        self.has_segments_since_checkpoint = False  # written since the last checkpoint

    @property
    def is_saving(self) -> bool:
        """Whether a checkpoint has yet to be written. Segments do not count: they may never end."""
        self._collect_finished_jobs()
        return self._checkpoint_job in self._jobs

    def add_entry(self, entry: StreamEntry) -> None:
        if self._segments and entry.end <= self._segments[-1].end:
            return
        self._entries.append(entry)
        self._entry_bytes += len(entry.payload)
        if self._entry_bytes >= _SEGMENT_BYTES:
            self._close_segment()
            self.has_segments_since_checkpoint = True

    def save(self, checkpoint: Checkpoint, oldest_row: int) -> None:
        """Writes `checkpoint`, listing the segments that have rows from `oldest_row` on."""
        self._close_segment()
        self._segments = [segment for segment in self._segments if segment.end > oldest_row]
        replay = checkpoint.replay.model_copy(update={"segments": list(self._segments)})
        self._submit(partial(self._write_checkpoint, replace(checkpoint, replay=replay)))
        self._checkpoint_job = self._jobs[-1]
        self.has_segments_since_checkpoint = False

    def wait(self) -> None:
        while self._jobs:
            self._jobs.popleft().result()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _collect_finished_jobs(self) -> None:
        while self._jobs and self._jobs[0].done():
            self._jobs.popleft().result()

    def _close_segment(self) -> None:
        if self._entries:
            segment = Segment(self._entries[-1].end, self._context.link.worker.attempt)
            self._segments.append(segment)
            self._submit(partial(write_segment, self._context.artifacts, segment, self._entries))
            self._entries, self._entry_bytes = [], 0

    def _submit(self, job: Callable[[], None]) -> None:
        self._collect_finished_jobs()
        if len(self._jobs) >= _MAX_PENDING_JOBS:
            self._jobs.popleft().result()
        previous = self._jobs[-1] if self._jobs else None
        self._jobs.append(self._executor.submit(_run_after, previous, job))

    def _write_checkpoint(self, checkpoint: Checkpoint) -> None:
        artifacts, position = self._context.artifacts, checkpoint.position
        name = artifacts.checkpoint(position)
        artifacts.write(name, checkpoint.encode())
        self._segments_by_checkpoint[name] = checkpoint.replay.segments
        log.info("checkpoint at %d updates, %d steps", position.updates, position.env_steps)
        self._prune(name)

    def _prune(self, newest: str) -> None:
        """Deletes old checkpoints, and the segments that no kept one lists. Checkpoints that sort
        after `newest` go too: they are damaged, or were rolled back."""
        artifacts, known = self._context.artifacts, self._segments_by_checkpoint
        names, segment_names = artifacts.checkpoints(), artifacts.replay_files()
        usable = [x for x in names if x <= newest and (x in known or artifacts.is_intact(x))]
        kept = usable[-self._context.spec.checkpoint.keep :]
        for name in set(names) - set(kept):
            artifacts.delete(name)
        for name in set(kept) - set(known):
            known[name] = Checkpoint.read(artifacts, name).replay.segments
        self._segments_by_checkpoint = {name: known[name] for name in kept}
        needed = {segment.name for name in kept for segment in known[name]}
        for name in set(segment_names) - needed:
            artifacts.delete(name)


def _run_after(previous: Future[None] | None, job: Callable[[], None]) -> None:
    """Fails if `previous` did, so that no checkpoint lists a segment that was not written."""
    if previous:
        previous.result()
    job()
