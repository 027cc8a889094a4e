"""Evictions cost no restart, but a loop of them ends. So do other blameless ends."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayforge.protocol.messages import Exited, Heartbeat
from tests.unit.service.lifecycle.world import EVICTED, LIMITS, UNSCHEDULABLE, World, lose

NAMES = ["actor-0", "learner-1", "evaluator-0"]


def evict(world, name, lifetime=1):
    """Returns the back-off, once it is over."""
    world.tick(lifetime)
    lose(world, name, EVICTED)
    [worker] = [worker for worker in world.record.workers if worker.name == name]
    backoff = worker.launch_at - world.time
    world.tick(max(backoff, 0))
    return backoff


@pytest.mark.parametrize("lifetime", [1, 3600])
@pytest.mark.parametrize("name", ["probe-0", *NAMES])
def test_evictions_without_progress_back_off_and_then_fail_the_run(name, lifetime):
    world = World()
    world.tick() if name == "probe-0" else world.start()
    lifetime = 1 if name == "probe-0" else lifetime  # it has a deadline
    backoffs = [evict(world, name, lifetime) for _ in range(LIMITS.max_evictions)]
    assert backoffs == [0.5, 1, 2, 4, 8] and name in world.alive
    evict(world, name)
    assert (world.settle().state, world.record.reason) == ("failed", "evicted_too_often")
    assert world.record.message.startswith("drained (gave up after 6 evictions with no progress")


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(NAMES), st.integers(1, 5)), min_size=4, max_size=8))
def test_a_run_that_gets_further_now_and_then_outlasts_any_number(bursts):
    world = World().start()
    for name, count in bursts:
        world.run.updates += 1
        for _ in range(count):
            evict(world, name)
    assert world.settle().state == "running"


def test_a_learner_that_only_repeats_its_updates_gets_no_further():
    world = World().start()
    for updates in (900, 500, 800, 900, 100, 700):  # each from the same checkpoint
        assert world.record.state == "running"
        world.run.updates, world.run.env_steps = updates, world.run.env_steps + 1000
        evict(world, "learner-0")
    assert world.settle().reason == "evicted_too_often"


def test_steps_of_the_warm_up_are_progress_for_a_learner():
    world = World().start()
    for _ in range(2 * LIMITS.max_evictions):
        world.run.env_steps += 1
        evict(world, "learner-0")
    assert world.settle().state == "running"


@pytest.mark.parametrize("cause", ["no node", "disk_full"])
def test_evictions_do_not_count_while_something_else_holds_the_run_up(cause):
    world = World().start()
    if cause == "no node":
        world.notices["learner-0"] = UNSCHEDULABLE
    else:
        world.run.heartbeats["learner-0"] = Heartbeat(activity=cause, age_seconds=0)
    for _ in range(2 * LIMITS.max_evictions):
        evict(world, "actor-0")
    assert world.settle().state == "running"


def test_a_worker_that_is_told_to_stop_again_and_again_counts_too():
    world = World().start()
    for _ in range(LIMITS.max_evictions + 1):
        worker = world.alive.pop("actor-0")
        world.reports.append(Exited(worker=worker.name, attempt=worker.attempt, message="SIGTERM"))
        world.settle()
    assert (world.record.state, world.record.reason) == ("failed", "evicted_too_often")
