import sys

import psutil
import pytest

from replayforge.service.scheduler.machine import usable_memory


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000"}, 5000),
        ("3:cpu:/\n4:memory:/docker/x", {"memory/memory.limit_in_bytes": "7000"}, 7000),
        ("0::/", {"memory.max": str(sys.maxsize)}, psutil.virtual_memory().total),
    ],
    ids=["version 2", "version 1", "none"],
)
def test_a_control_group_limits_the_machines_memory(tmp_path, membership, limits, expected):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == expected
