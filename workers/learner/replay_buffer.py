"""All that one learner process learns from: replay or a dataset, demonstrations and examples."""

import logging
from collections.abc import Callable, Mapping

import numpy as np
from pydantic import BaseModel

from replayforge.api_schema.reasons import Reason
from replayforge.protocol.messages import Counters, Noted
from replayforge.workers.offline.datasets import Episodes, load_datasets
from replayforge.workers.replay.chunk import Columns, row_schema
from replayforge.workers.replay.outliers import Outliers
from replayforge.workers.replay.queue import BEFORE_ALL, Place, WindowQueue
from replayforge.workers.replay.sampler import Sampler
from replayforge.workers.replay.segments import Segment, read_segment, whole_tail
from replayforge.workers.replay.store import RowStore, WindowShape
from replayforge.workers.replay.table import PrioritizedTable, Share
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.experience_reader import Entry, ExperienceReader
from replayforge.workers.transport.priority_store import PriorityStore, read_pages

log = logging.getLogger(__name__)

_LEAST_FILL = 0.75  # of a full replay: a chunk, which is evicted whole, is at most a quarter


class ReplayState(BaseModel):
    """What a checkpoint needs, beside the rows and priorities, to sample just as before."""

    segments: list[Segment] = []
    slots: int = 0
    largest_weight: float = 1.0
    queue_cursor: Place = BEFORE_ALL
    truncated_at: int = 0


class Experience:
    def __init__(
        self,
        context: Context,
        share: Share,
        batches: tuple[int, int],  # updates per call, and this process's batch size
        start: Counters,
        saved: ReplayState,
        keep: Callable[[Entry], None] | None,
    ) -> None:
        spec, link = context.spec, context.link
        self._context = context
        self._shape = WindowShape.of(spec)
        self._schema = row_schema(context.environment, spec.agent.network.core_state_size)
        datasets = load_datasets(context.artifacts.url, spec, context.environment)
        if datasets.offline:
            self.table = self._table_of(datasets.offline)
        else:
            store = RowStore(self._schema, spec.replay.capacity, saved.slots)
            self.table = PrioritizedTable(store, self._shape, spec.replay.priority_exponent, share)
        self.table.largest_weight = saved.largest_weight
        self._pools = [self.table]
        if datasets.demonstrations:
            self._pools.append(self._table_of(datasets.demonstrations))
        self._has_noted_glitch = False
        self._outliers = [
            Outliers(pool.store, spec, context.environment, self._note_glitch)
            for pool in self._pools
        ]
        self.sampler = Sampler(
            spec, context.environment, self._pools, self._outliers, datasets.examples, batches
        )
        self._pages = [
            PriorityStore(link, pool, index)
            for index, pool in enumerate(self._pools if spec.replay.priority_exponent else [])
        ]
        self.queue: WindowQueue | None = None
        if spec.agent.reads_each_step_once:
            self.queue = WindowQueue(self.table.store, self._shape, share, saved.queue_cursor)
        self.follower = ExperienceReader(
            link, self.table, start, self.queue, keep, context.activity
        )
        self.follower.truncated_at = saved.truncated_at
        if (lost := self._catch_up(saved.segments)) and share.rank == 0:
            message = (
                f"{lost} is missing or damaged, and {self.table.store.steps} steps are left. "
                "Updates wait until replay holds a warm-up."
            )
            link.report(Noted(level="warning", reason=Reason.REPLAY_LOST, message=message))

    @property
    def is_refilling(self) -> bool:
        """Whether so much of replay was lost that it holds less than a warm-up."""
        wanted = min(self.follower.env_steps, self._context.spec.replay.warmup_steps)
        return self.follower.steps_read < wanted

    @property
    def state(self) -> ReplayState:
        return ReplayState(
            slots=self.table.store.size,
            largest_weight=self.table.largest_weight,
            queue_cursor=self.queue.cursor if self.queue else BEFORE_ALL,
            truncated_at=self.follower.truncated_at,
        )

    def take_queued(self, count: int, updates: int, shape: tuple[int, int]) -> Columns:
        """As `WindowQueue.take`; nothing for an agent that has no queue."""
        if self.queue is None:
            return {}
        windows = self.queue.take(count, updates, shape)
        self._outliers[0].clip(windows)
        return windows

    def restore_priorities(self, checkpointed: Mapping[str, bytes]) -> None:
        """Those in Redis are newer than a checkpoint's."""
        pages = {**checkpointed, **read_pages(self._context.link)}
        for pool in self._pages:
            pool.restore(pages)
        self.save_priorities()

    def update_priorities(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        by_pool = self.sampler.by_pool
        for pages, *changes in zip(self._pages, by_pool(ids), by_pool(priorities), strict=False):
            pages.update(*(change.ravel() for change in changes))

    def save_priorities(self) -> None:
        for pages in self._pages:
            pages.save()

    def trim(self, oldest_id: int) -> None:
        self.follower.trim(oldest_id)
        for pages, oldest in zip(self._pages, (oldest_id, 0), strict=False):
            pages.trim(oldest)

    def _note_glitch(self, message: str) -> None:
        if not self._has_noted_glitch:
            self._has_noted_glitch = True
            self._context.link.report(Noted(level="warning", reason=Reason.GLITCH, message=message))

    def _table_of(self, episodes: Episodes) -> PrioritizedTable:
        """Every replica samples all of a dataset, which may be too small to share out."""
        store = RowStore(self._schema, episodes.steps, episodes.rows)
        exponent = self._context.spec.replay.priority_exponent
        table = PrioritizedTable(store, self._shape, exponent, Share())
        for chunk in episodes.chunks():
            table.insert(store.end, chunk)
            self._context.activity.tick()
        return table

    def _catch_up(self, segments: list[Segment]) -> str | None:
        """Reads the files, one at a time, and then the stream. Returns what is lost, if any is."""
        artifacts, first_row = self._context.artifacts, self.follower.first_row()
        if not first_row or not segments or first_row > segments[-1].end:
            self.follower.follow(0.0)
            held = min(self.follower.env_steps, self._context.spec.replay.capacity)
            is_whole = self.table.store.steps >= _LEAST_FILL * held
            return None if is_whole else "The checkpoint's replay"
        tail = whole_tail(artifacts, segments, first_row, self._context.activity.tick)
        for segment in tail:
            self.follower.preload(read_segment(artifacts, segment, first_row))
        log.info("%d steps of replay come from the checkpoint", self.table.store.steps)
        self.follower.follow(0.0)
        lost = [x for x in segments if x.end <= first_row and x not in tail]
        return lost[-1].name if lost else None  # the older ones go with it
