"""A learner's end of the experience stream."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.transport.control_link import ControlLink

_ENTRIES_PER_READ = 64


class StreamEntry(NamedTuple):
    end: int  # the id of the row after the chunk's last
    env_steps: int  # the run's totals, with this chunk
    episodes: int
    payload: bytes  # an encoded `Chunk`
    policy_updates: int = 0  # the learner's update count in the weights that collected the chunk

    def first_row(self) -> int:
        return self.end - Chunk.decode(self.payload).rows


class ExperienceReader:
    def __init__(self, link: ControlLink) -> None:
        self._link = link
        self._connection = link.connection
        self._stream = link.connection.keys.chunks

    def first_row(self) -> int:
        """The id of the row at which the stream starts."""
        rows = self._link.state().rows  # read first: an empty stream starts here or later
        entries: Any = self._connection.client.xrange(self._stream, count=1)
        return _parse(*entries[0]).first_row() if entries else rows

    def read(self, start_row: int, wait_seconds: float = 0.0) -> Iterator[StreamEntry]:
        """All entries from `start_row` on. If there is none, waits up to `wait_seconds` for one."""
        client, block = self._connection.client, round(wait_seconds * 1000) or None
        while True:
            reply: Any = client.xread({self._stream: f"{start_row}-0"}, _ENTRIES_PER_READ, block)
            entries = [_parse(*entry) for entry in reply[0][1]] if reply else []
            yield from entries
            if len(entries) < _ENTRIES_PER_READ:
                return
            start_row, block = entries[-1].end, None

    def trim(self, oldest_row: int) -> None:
        """Frees the entries before `oldest_row`, the oldest row that any replica holds."""
        self._connection.write(("XTRIM", self._stream, "MINID", f"{oldest_row + 1}-0"))


def _parse(entry_id: bytes, fields: dict[bytes, bytes]) -> StreamEntry:
    return StreamEntry(
        end=int(entry_id.partition(b"-")[0]),
        env_steps=int(fields[b"env_steps"]),
        episodes=int(fields[b"episodes"]),
        payload=fields[b"chunk"],
        policy_updates=int(fields[b"policy_updates"]),
    )
