"""The limits that Linux control groups, and so containers, put on this process."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that it may run on, or the lowest CPU quota of its groups, rounded up."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for folder in _folders("cpu", root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # version 2, and 1
            with suppress(OSError, ValueError):  # "max" is no limit, and nor is -1
                words = " ".join((folder / file).read_text() for file in files).split()
                quota, period = map(int, words)
                limits.append(math.ceil(quota / period) if quota > 0 else None)
    return min(filter(None, limits), default=1)


def memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """In bytes, of each of its groups that has one."""
    for folder in _folders("memory", root):
        for file in ("memory.max", "memory.limit_in_bytes"):  # version 2, and 1
            with suppress(OSError, ValueError):  # "max" is no limit
                yield int((folder / file).read_text())


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """Of the groups that hold this process, and of their ancestors."""
    memberships = []
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if controllers and controller not in controllers.split(","):
            continue
        # Version 1 mounts each controller under its name, or links that to a shared mount.
        mount = root / "sys/fs/cgroup" / (controller if controllers else "")
        group = PurePosixPath(path.lstrip("/"))
        yield from (mount / folder for folder in (group, *group.parents))
