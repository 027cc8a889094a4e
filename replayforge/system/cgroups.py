"""The limits that Linux control groups, and so containers, put on this process."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may use: its CPU affinity, capped by its cgroups' quotas."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for folder in _folders("cpu", root):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, v1
            with suppress(OSError, ValueError):  # "max" and -1 both mean no limit
                words = " ".join((folder / file).read_text() for file in files).split()
                quota, period = map(int, words)
                limits.append(math.ceil(quota / period) if quota > 0 else None)
    return min(filter(None, limits), default=1)


def memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limit, in bytes, of each cgroup of this process that has one."""
    for folder in _folders("memory", root):
        for file in ("memory.max", "memory.limit_in_bytes"):  # cgroup v2, v1
            with suppress(OSError, ValueError):  # "max" means no limit
                yield int((folder / file).read_text())


def _folders(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's cgroups, and of their ancestors."""
    memberships = []
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if controllers and controller not in controllers.split(","):
            continue
        # cgroup v1 has a folder for each controller. cgroup v2 has a single mount.
        mount = root / "sys/fs/cgroup" / (controller if controllers else "")
        group = PurePosixPath(path.lstrip("/"))
        yield from (mount / folder for folder in (group, *group.parents))
