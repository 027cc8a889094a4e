"""Replay in files. A segment is a run of the stream's entries, written once and never changed."""

import json
import logging
import zipfile
from collections.abc import Sequence
from typing import NamedTuple

from replayforge._exchange.artifacts import MANIFEST, Artifacts, pack, unpack
from replayforge._workers.replay.chunk import Chunk
from replayforge._workers.replay.follower import Entry

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class Segment(NamedTuple):
    end: int  # the id of the row after its last
    attempt: int  # of the learner that wrote it. After a rollback, ids are used again

    @property
    def name(self) -> str:
        return f"replay/{self.end:016d}-{self.attempt}.zip"


def write_segment(artifacts: Artifacts, segment: Segment, entries: Sequence[Entry]) -> None:
    manifest = {"format_version": FORMAT_VERSION, "entries": [entry[:2] for entry in entries]}
    files = {str(entry.end): entry.payload for entry in entries}
    artifacts.write(segment.name, pack({MANIFEST: json.dumps(manifest).encode(), **files}))


def read_segments(artifacts: Artifacts, segments: Sequence[Segment], end: int) -> list[Entry]:
    """The longest unbroken run of entries that stops at row `end`, oldest first."""
    runs: list[list[Entry]] = []
    for index in reversed(range(len(segments))):
        if index and segments[index - 1].end >= end:
            continue  # the stream still has all of it
        try:
            files = unpack(artifacts.read(segments[index].name))
        except (FileNotFoundError, zipfile.BadZipFile) as error:
            log.warning("%s cannot be read: %r", segments[index].name, error)
            break
        listed = json.loads(files[MANIFEST])["entries"]
        entries = [Entry(stop, steps, files[str(stop)]) for stop, steps in listed if stop <= end]
        if not entries or entries[-1].end != end:
            break
        runs.append(entries)
        end = entries[0].end - Chunk.decode(entries[0].payload).rows
    return [entry for entries in reversed(runs) for entry in entries]
