"""A small process that writes a worker's output to disk, and keeps it within a limit.

A log is a series of files, each named for the place in the output at which it starts. The first
and the newest two are kept. A marker says that there are several, so that a short log needs no
listing of a folder with thousands of files. This script imports nothing of the project.
"""

import os
import shutil
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

_SEGMENTS_KEPT = 3
_READ_BYTES = 2**16
_SPARED_BYTES = 16 * 2**20  # disk space that logs leave free for the records


def all_segments(folder: Path, pattern: str = "*.log") -> dict[str, list[tuple[int, Path]]]:
    """By log, each of its files with its offset, in order."""
    logs = defaultdict(list)
    for path in folder.glob(pattern):
        name, _, offset = path.stem.partition(".")
        logs[name].append((int(offset or 0), path))
    return {name: sorted(logs[name]) for name in sorted(logs)}


def segments(folder: Path, name: str) -> list[tuple[int, Path]]:
    """Each file of one log with its offset, in order. The first may not exist yet."""
    first = (0, folder / f"{name}.log")
    if not (folder / f"{name}.rotated").exists():
        return [first]
    return [first, *all_segments(folder, f"{name}.[0-9]*.log").get(name, [])]


def tail_offset(files: list[tuple[int, Path]], size: int) -> int:
    """Where the first line begins within a log's last `size` bytes, or where those bytes do."""
    with suppress(FileNotFoundError):  # rotated meanwhile
        offset = max(0, files[-1][0] + files[-1][1].stat().st_size - size)
        start, path = max((x for x in files if x[0] <= offset), default=files[0])
        if offset <= start:
            return offset
        with path.open("rb") as file:
            file.seek(offset - start - 1)
            return offset + max(0, file.read(size).find(b"\n"))
    return files[-1][0]


def keep(folder: Path, name: str, limit_bytes: int) -> None:
    half_a_segment = limit_bytes // _SEGMENTS_KEPT // 2
    while output := os.read(sys.stdin.fileno(), min(_READ_BYTES, half_a_segment)):
        append(folder, name, output, limit_bytes)


def append(folder: Path, name: str, output: bytes, limit_bytes: int) -> None:
    with suppress(OSError):  # on a full disk, drop the output and keep the worker alive
        if shutil.disk_usage(folder).free > _SPARED_BYTES:
            _append(folder, name, output, limit_bytes // _SEGMENTS_KEPT)


def _append(folder: Path, name: str, output: bytes, segment_bytes: int) -> None:
    known = segments(folder, name)  # looked up each time, since two attempts can overlap
    offset, path = known[-1]
    with path.open("ab") as file:
        if file.tell() + len(output) <= segment_bytes:
            file.write(output)
            return
        cut = output.rfind(b"\n", 0, max(0, segment_bytes - file.tell())) + 1
        file.write(output[:cut])
        offset += file.tell()
    (folder / f"{name}.rotated").touch()
    for _, old in known[1 : 2 - _SEGMENTS_KEPT]:
        old.unlink(missing_ok=True)
    with (folder / f"{name}.{offset}.log").open("ab") as file:
        file.write(output[cut:])


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGINT):  # run until the worker closes its output
        signal.signal(number, signal.SIG_IGN)
    keep(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
