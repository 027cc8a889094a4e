"""The order in which queued runs start."""

import pytest

from replayforge.service.backends.local import LocalBackend
from replayforge.service.lifecycle.records import Record, SweepRef
from replayforge.service.scheduler.memory import MemoryCapacity
from replayforge.service.scheduler.queue import QueuePass
from replayforge.service.settings import Settings
from tests.unit.service.lifecycle.world import ESTIMATE, MIB, SPEC, TRAINING

SWEEP = SweepRef(id="sweep", max_concurrent=1)
UNLIMITED = MemoryCapacity()


def run(actors=1, gpus=0, **fields):
    """It takes two cores for its learner, and one for each actor."""
    spec = SPEC.replace_at("actors.count", actors).replace_at("learner.gpus", gpus)
    return Record(spec=spec, **fields)


@pytest.fixture
def reasons(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def walk(*records, capacity=UNLIMITED, active=()):
        queue = QueuePass(LocalBackend(Settings(data_dir=tmp_path, cores=6), ""), capacity, active)
        found = []
        for record in records:
            admission = queue.admit(record)
            found.append(admission.reason)
            if admission.verdict == "admit":
                queue.active.append(record)
        return found

    return walk


def test_a_small_run_does_not_pass_a_large_one_but_a_hopeless_one_fails_at_once(reasons):
    assert reasons(run(), run(actors=4), run(), run(gpus=1)) == [
        "probing",
        "waiting_for_cores",
        "waiting_in_queue",
        "gpus_unavailable",
    ]


def test_a_sweep_at_its_cap_lets_others_pass(reasons):
    found = reasons(run(sweep=SWEEP), run(sweep=SWEEP), run())
    assert found == ["probing", "waiting_for_sweep", "probing"]


@pytest.mark.parametrize(("limit", "reason"), [(150, "waiting_for_memory"), (50, "probing")])
def test_an_old_estimate_can_make_a_run_wait_but_cannot_refuse_it(reasons, limit, reason):
    capacity = MemoryCapacity(redis_bytes=limit * MIB)
    assert reasons(run(memory=ESTIMATE), capacity=capacity, active=[TRAINING]) == [reason]


def test_a_redis_that_can_evict_any_key_refuses_every_run(reasons):
    capacity = MemoryCapacity(redis_bytes=MIB, redis_policy="allkeys-lru")
    assert reasons(run(), capacity=capacity) == ["redis_evicts"]
