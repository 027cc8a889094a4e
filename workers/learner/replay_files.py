"""Replay on disk. A segment holds consecutive entries of the stream, and is never changed."""

import json
import logging
import zipfile
from collections.abc import Callable, Sequence
from typing import NamedTuple

from replayforge.protocol.artifacts import MANIFEST, Artifacts, pack
from replayforge.workers.runtime.errors import CheckpointMismatch
from replayforge.workers.transport.experience_reader import StreamEntry

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Segment(NamedTuple):
    end: int  # the id of the row after its last
    attempt: int  # of the learner that wrote it, since a rollback uses row ids again

    @property
    def name(self) -> str:
        return f"replay/{self.end:016d}-{self.attempt}.zip"


def write_segment(artifacts: Artifacts, segment: Segment, entries: Sequence[StreamEntry]) -> None:
    listed = [(entry.end, entry.env_steps, entry.episodes) for entry in entries]
    manifest = {"format_version": FORMAT_VERSION, "entries": listed}
    files = {str(entry.end): entry.payload for entry in entries}
    artifacts.write(segment.name, pack({MANIFEST: json.dumps(manifest).encode(), **files}))


def read_segment(artifacts: Artifacts, segment: Segment, end_row: int) -> list[StreamEntry]:
    """The segment's entries up to `end_row`."""
    files = artifacts.files(segment.name)
    manifest = json.loads(files[MANIFEST])
    if manifest["format_version"] > FORMAT_VERSION:
        raise CheckpointMismatch(f"{segment.name} was written by a later version of Replayforge")
    return [
        StreamEntry(end, env_steps, episodes, files[str(end)])
        for end, env_steps, episodes in manifest["entries"]
        if end <= end_row
    ]


def readable_tail(
    artifacts: Artifacts, segments: Sequence[Segment], end_row: int, tick: Callable[[], None]
) -> Sequence[Segment]:
    """The newest segments that can be read, and that reach `end_row` without a gap."""
    wanted = segments[: 1 + sum(segment.end < end_row for segment in segments)]
    for index in reversed(range(len(wanted))):
        tick()
        try:
            entries = read_segment(artifacts, wanted[index], end_row)
        except (FileNotFoundError, zipfile.BadZipFile) as error:
            log.warning("%s cannot be read: %r", wanted[index].name, error)
            entries = []
        if not entries or entries[-1].end != end_row:
            return wanted[index + 1 :]
        end_row = entries[0].first_row()
    return wanted
