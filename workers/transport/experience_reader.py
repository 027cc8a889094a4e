"""A learner's end of the stream. A new learner rebuilds its replay from the stream, and from its
checkpoint's files where the stream has lost its start."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from replayforge.protocol.messages import Counters
from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.replay.queue import WindowQueue
from replayforge.workers.replay.table import PrioritizedTable
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.transport.link import Link

_ENTRIES_PER_READ = 64


class Entry(NamedTuple):
    end: int  # the id of the row after its last
    env_steps: int  # the run's counts with it
    episodes: int
    payload: bytes

    @classmethod
    def of(cls, entry_id: bytes, fields: dict[bytes, bytes]) -> "Entry":
        end = int(entry_id.partition(b"-")[0])
        return cls(end, int(fields[b"env_steps"]), int(fields[b"episodes"]), fields[b"chunk"])


class ExperienceReader:
    def __init__(
        self,
        link: Link,
        table: PrioritizedTable,
        start: Counters | None = None,
        queue: WindowQueue | None = None,
        keep: Callable[[Entry], None] | None = None,
        activity: ActivityTracker | None = None,
    ) -> None:
        """`keep` is given each entry that is read from the stream."""
        self._link = link
        self._table = table
        self._queue = queue
        self._keep = keep
        self._activity = activity or ActivityTracker()
        start = start or Counters()
        self.env_steps, self.episodes = start.env_steps, start.episodes  # at the newest chunk read
        self.steps_read = 0
        self._lag_sum = self._lag_steps = 0
        self.truncated_at = 0  # the row at which a finished run last cut its episodes short

    def first_row(self) -> int:
        """The id at which the stream starts."""
        rows = self._link.state().rows  # read first: an empty stream starts here or later
        entries: Any = self._link.client.xrange(self._link.keys.chunks, count=1)
        if not entries:
            return rows
        entry = Entry.of(*entries[0])
        return entry.end - Chunk.decode(entry.payload).rows

    def preload(self, entries: Iterable[Entry]) -> None:
        """Takes the entries that came just before the stream's first."""
        for entry in entries:
            self._insert(entry)

    def follow(self, wait_seconds: float, updates: int | None = None) -> None:
        """Reads to the stream's end, after waiting that long at most for its next chunk.

        Given the learner's `updates`, it measures how far the actors' policy was behind them.
        """
        block = round(wait_seconds * 1000) or None
        while True:
            reply: Any = self._link.client.xread(
                {self._link.keys.chunks: f"{self._table.store.end}-0"}, _ENTRIES_PER_READ, block
            )
            entries = reply[0][1] if reply else []
            for entry_id, fields in entries:
                entry, steps_before = Entry.of(entry_id, fields), self.steps_read
                self._insert(entry)
                if updates is not None:  # a learner that went back may be behind its actors
                    steps = self.steps_read - steps_before
                    self._lag_sum += steps * max(0, updates - int(fields[b"policy_updates"]))
                    self._lag_steps += steps
                if self._keep:
                    self._keep(entry)
            if len(entries) < _ENTRIES_PER_READ:
                return
            block = None

    def take_policy_lag(self) -> float | None:
        """In updates, over the steps that were read since the last call."""
        lag = self._lag_sum / self._lag_steps if self._lag_steps else None
        self._lag_sum = self._lag_steps = 0
        return lag

    def truncate_open_episodes(self) -> None:
        """For when no actor is left to go on with them."""
        self.truncated_at = self._table.store.end
        self._table.truncate_open_episodes()
        if self._queue:
            self._queue.extend(self.env_steps, new_rows=0)

    def trim(self, oldest_id: int) -> None:
        """Frees all before `oldest_id`, which must be the oldest that any replica holds."""
        self._link.write(("XTRIM", self._link.keys.chunks, "MINID", f"{oldest_id + 1}-0"))

    def _insert(self, entry: Entry) -> None:
        chunk = Chunk.decode(entry.payload)
        self._table.insert(entry.end - chunk.rows, chunk)
        self.env_steps, self.episodes = entry.env_steps, entry.episodes
        if self._queue:
            self._queue.extend(self.env_steps, chunk.rows)
        if entry.end == self.truncated_at:  # as before, or the queue would hand them out again
            self.truncate_open_episodes()
        self.steps_read += chunk.steps
        self._activity.tick()
