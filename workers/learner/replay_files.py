"""Replay in files. A segment is a run of the stream's entries, written once and never changed."""

import json
import logging
import zipfile
from collections.abc import Callable, Sequence
from typing import NamedTuple

from replayforge.protocol.artifacts import MANIFEST, Artifacts, pack
from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.runtime.errors import CheckpointMismatch
from replayforge.workers.transport.experience_reader import Entry

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Segment(NamedTuple):
    end: int  # the id of the row after its last
    attempt: int  # of the learner that wrote it. After a rollback, ids are used again

    @property
    def name(self) -> str:
        return f"replay/{self.end:016d}-{self.attempt}.zip"


def write_segment(artifacts: Artifacts, segment: Segment, entries: Sequence[Entry]) -> None:
    manifest = {"format_version": FORMAT_VERSION, "entries": [entry[:-1] for entry in entries]}
    files = {str(entry.end): entry.payload for entry in entries}
    artifacts.write(segment.name, pack({MANIFEST: json.dumps(manifest).encode(), **files}))


def whole_tail(
    artifacts: Artifacts, segments: Sequence[Segment], end: int, tick: Callable[[], None]
) -> Sequence[Segment]:
    """Those of the segments that can be read and run without a gap up to row `end`."""
    wanted = segments[: 1 + sum(segment.end < end for segment in segments)]
    for index in reversed(range(len(wanted))):
        tick()
        try:
            entries = read_segment(artifacts, wanted[index], end)
        except (FileNotFoundError, zipfile.BadZipFile) as error:
            log.warning("%s cannot be read: %r", wanted[index].name, error)
            entries = []
        if not entries or entries[-1].end != end:
            return wanted[index + 1 :]
        end = entries[0].end - Chunk.decode(entries[0].payload).rows
    return wanted


def read_segment(artifacts: Artifacts, segment: Segment, end: int) -> list[Entry]:
    """Its entries up to row `end`."""
    files = artifacts.files(segment.name)
    manifest = json.loads(files[MANIFEST])
    if manifest["format_version"] > FORMAT_VERSION:
        raise CheckpointMismatch(f"{segment.name} was written by a later version of Replayforge")
    listed = manifest["entries"]
    return [
        Entry(stop, steps, episodes, files[str(stop)])
        for stop, steps, episodes in listed
        if stop <= end
    ]
