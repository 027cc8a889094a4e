"""Whether a run's memory estimate fits."""

import pytest

from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.memory import MemoryCapacity, check_fit
from tests.unit.service.lifecycle.world import ESTIMATE, MIB, SPEC, TRAINING


@pytest.mark.parametrize(
    ("capacity", "others", "verdict", "numbers"),
    [
        ({"redis_bytes": 100 * MIB, "machine_bytes": 700 * MIB}, 0, None, []),
        ({"redis_bytes": 99 * MIB}, 0, "refuse", ["100.0 MiB", "99.0 MiB", "300.0 MiB"]),
        ({"machine_bytes": 700 * MIB, "hosts_redis": True}, 0, "refuse", ["800.0", "700.0"]),
        ({"redis_bytes": 250 * MIB}, 2, "wait", ["100.0 MiB in Redis", "200.0 MiB of 250.0"]),
        ({"machine_bytes": 1000 * MIB}, 1, "wait", ["700.0 MiB of memory"]),
    ],
)
def test_a_run_must_fit_alone_and_waits_to_fit_beside_others(capacity, others, verdict, numbers):
    record = Record(spec=SPEC, memory=ESTIMATE, replicas=2)
    misfit = check_fit(record, MemoryCapacity(**capacity), [TRAINING] * others)
    assert (misfit and misfit.verdict) == verdict
    assert all(number in misfit.message for number in numbers)
