"""The data of one learner process: replay or an offline dataset, demonstrations and examples."""

import logging
from collections.abc import Callable, Mapping

import numpy as np

from replayforge.api_schema.reasons import Reason
from replayforge.workers.learner.checkpoints import Checkpoint, ReplayState
from replayforge.workers.learner.replay_files import Segment, read_segment, readable_tail
from replayforge.workers.offline.datasets import Episodes, load_datasets
from replayforge.workers.replay.actor_priorities import ActorPriorities
from replayforge.workers.replay.chunk import Chunk, Columns, row_schema
from replayforge.workers.replay.hindsight import GoalRules, Hindsight
from replayforge.workers.replay.outliers import OutlierFilter
from replayforge.workers.replay.queue import BEFORE_ALL, WindowQueue
from replayforge.workers.replay.reward_unit import RewardMeter
from replayforge.workers.replay.sampler import Sampler
from replayforge.workers.replay.store import RowStore, WindowShape
from replayforge.workers.replay.table import PrioritizedTable, ReplicaShard
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.experience_reader import ExperienceReader, StreamEntry
from replayforge.workers.transport.priority_store import PriorityStore, read_pages

log = logging.getLogger(__name__)

_MIN_FILL = 0.75  # of a full buffer: chunks are evicted whole, and each is at most a quarter


class ReplayBuffer:
    """Rebuilt from the stream, and from the checkpoint's files where the stream lacks its start."""

    def __init__(
        self,
        context: Context,
        share: ReplicaShard,
        batch_shape: tuple[int, int],  # updates per call, and this process's batch size
        start: Checkpoint,
        on_entry: Callable[[StreamEntry], None] | None = None,  # gets all that the stream gives
        reward_unit: Callable[[], float] = lambda: 0.0,  # the learner's; 0 until it is measured
    ) -> None:
        spec, environment, saved = context.spec, context.environment, start.replay
        self._context = context
        self._shape = WindowShape.of(spec)
        replay, state_size = spec.replay, spec.agent.network.core_state_size
        self._dataset_schema = row_schema(environment, state_size)
        datasets = load_datasets(context.artifacts.url, spec, environment)
        if datasets.offline:
            self.table = self._table_of(datasets.offline)
        else:
            schema = row_schema(environment, state_size, replay.actor_priorities)
            store = RowStore(schema, replay.capacity, saved.slots)
            first = ActorPriorities(spec, reward_unit) if replay.actor_priorities else None
            self.table = PrioritizedTable(
                store, self._shape, replay.priority_exponent, share, first
            )
        self.table.largest_weight = saved.largest_weight
        tables = [self.table]
        if datasets.demonstrations:
            tables.append(self._table_of(datasets.demonstrations))
        if hindsight := spec.replay.hindsight:
            rules = _goal_rules(context)
            for table in tables:
                table.hindsight = Hindsight(table.store, hindsight, environment, rules)
        self._has_warned_of_outlier = False
        self._outliers = [
            OutlierFilter(table.store, spec, environment, self._warn_of_outlier) for table in tables
        ]
        self.sampler = Sampler(
            spec, environment, tables, self._outliers, datasets.examples, batch_shape
        )
        self.reward_meter = RewardMeter([x.store for x in tables], spec, self.table.hindsight)
        self._priority_stores = [
            PriorityStore(context.link, table, index)
            for index, table in enumerate(tables if spec.replay.priority_exponent else [])
        ]
        self.queue: WindowQueue | None = None
        if spec.agent.reads_each_step_once:
            self.queue = WindowQueue(self.table.store, self._shape, share, saved.queue_cursor)

        self._reader = ExperienceReader(context.link)
        self._on_entry = on_entry
        self._truncated_at = saved.truncated_at
        self._lag_sum = self._lag_steps = 0
        self.steps_read = 0  # by this process
        # The run's totals at the newest chunk that was read
        self.env_steps, self.episodes = start.position.env_steps, start.position.episodes
        if (lost := self._rebuild(saved.segments)) and share.rank == 0:
            context.link.warn(
                Reason.REPLAY_LOST,
                f"{lost} is missing or damaged, and {self.table.store.steps} steps are left. "
                "Updates wait until the replay buffer holds replay.warmup_steps again.",
            )

    @property
    def is_refilling(self) -> bool:
        """Whether so much replay was lost that less than a warm-up is left."""
        return self.steps_read < min(self.env_steps, self._context.spec.replay.warmup_steps)

    @property
    def queued_windows(self) -> int:
        return self.queue.waiting if self.queue else 0

    @property
    def state(self) -> ReplayState:
        return ReplayState(
            slots=self.table.store.size,
            largest_weight=self.table.largest_weight,
            queue_cursor=self.queue.cursor if self.queue else BEFORE_ALL,
            truncated_at=self._truncated_at,
        )

    def read_stream(self, wait_seconds: float = 0.0, updates: int | None = None) -> None:
        """Inserts all new chunks. Given the learner's `updates`, it also measures policy lag."""
        for entry in self._reader.read(self.table.store.end, wait_seconds):
            steps = self._insert(entry)
            if updates is not None:  # after a rollback, the learner may be behind its actors
                self._lag_sum += steps * max(0, updates - entry.policy_updates)
                self._lag_steps += steps
            if self._on_entry:
                self._on_entry(entry)

    def take_policy_lag(self) -> float | None:
        """How many updates the actors' weights were behind, over the steps since the last call."""
        lag = self._lag_sum / self._lag_steps if self._lag_steps else None
        self._lag_sum = self._lag_steps = 0
        return lag

    def truncate_open_episodes(self) -> None:
        """Call it when no actor is left to continue them."""
        self._truncated_at = self.table.store.end
        self.table.truncate_open_episodes()
        if self.queue:
            self.queue.extend(self.env_steps, new_rows=0)

    def take_queued(self, count: int, updates: int, shape: tuple[int, int]) -> Columns:
        """As `WindowQueue.take`, with outliers clipped. Empty for an agent that has no queue."""
        if self.queue is None:
            return {}
        windows = self.queue.take(count, updates, shape)
        self._outliers[0].clip(windows)
        return windows

    def restore_priorities(self, checkpointed: Mapping[str, bytes]) -> None:
        """Pages in the priority store are newer than the checkpoint's, and replace them."""
        pages = {**checkpointed, **read_pages(self._context.link)}
        for store in self._priority_stores:
            store.restore(pages)
        self.save_priorities()

    def update_priorities(self, ids: np.ndarray, priorities: np.ndarray) -> None:
        parts = self.sampler.by_table(ids), self.sampler.by_table(priorities)
        for store, table_ids, values in zip(self._priority_stores, *parts, strict=False):
            store.update(table_ids.ravel(), values.ravel())

    def save_priorities(self) -> None:
        for store in self._priority_stores:
            store.save()

    def trim(self, oldest_row: int) -> None:
        """Frees the stream and the stored priorities before `oldest_row`. Demonstrations stay."""
        self._reader.trim(oldest_row)
        for store, oldest in zip(self._priority_stores, (oldest_row, 0), strict=False):
            store.trim(oldest)

    def _insert(self, entry: StreamEntry) -> int:
        """Returns the entry's number of steps."""
        chunk = Chunk.decode(entry.payload)
        self.table.insert(entry.end - chunk.rows, chunk)
        self.env_steps, self.episodes = entry.env_steps, entry.episodes
        if self.queue:
            self.queue.extend(self.env_steps, chunk.rows)
        # An earlier end of the run is repeated, so that the queue hands out no window twice.
        if entry.end == self._truncated_at:
            self.truncate_open_episodes()
        steps = chunk.steps
        self.steps_read += steps
        self._context.activity.tick()
        return steps

    def _warn_of_outlier(self, message: str) -> None:
        if not self._has_warned_of_outlier:
            self._has_warned_of_outlier = True
            self._context.link.warn(Reason.GLITCH, message)

    def _table_of(self, episodes: Episodes) -> PrioritizedTable:
        """Every replica samples all of a dataset, which may be too small to share out."""
        store = RowStore(self._dataset_schema, episodes.steps, episodes.rows)
        exponent = self._context.spec.replay.priority_exponent
        table = PrioritizedTable(store, self._shape, exponent, ReplicaShard())
        for chunk in episodes.chunks():
            table.insert(store.end, chunk)
            self._context.activity.tick()
        return table

    def _rebuild(self, segments: list[Segment]) -> str | None:
        """Reads the files, one at a time, and then the stream. Returns the name of what is lost."""
        context, first_row = self._context, self._reader.first_row()
        if not first_row or not segments or first_row > segments[-1].end:
            self.read_stream()
            expected_steps = min(self.env_steps, context.spec.replay.capacity)
            is_complete = self.table.store.steps >= _MIN_FILL * expected_steps
            return None if is_complete else "The checkpoint's replay"
        tail = readable_tail(context.artifacts, segments, first_row, context.activity.tick)
        for segment in tail:
            for entry in read_segment(context.artifacts, segment, first_row):
                self._insert(entry)
        log.info("%d steps of replay come from the checkpoint", self.table.store.steps)
        self.read_stream()
        lost = [x for x in segments if x.end <= first_row and x not in tail]
        return lost[-1].name if lost else None  # older segments are useless behind this gap


def _goal_rules(context: Context) -> GoalRules:
    """Only hindsight makes a learner load Gymnasium. Its environment never takes a step."""
    from replayforge.workers.envs.build import make_env
    from replayforge.workers.envs.goals import EnvironmentGoals

    return EnvironmentGoals(make_env(context.spec.env, 0, context.activity))
