"""Decisions about frozen, interrupted, blocked and oversized runs, with no processes."""

import pytest

from replayforge.protocol.messages import Exited, Heartbeat
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.lifecycle.plan import Observed
from replayforge.service.lifecycle.records import RequestedAction
from replayforge.service.lifecycle.transition import transition
from replayforge.service.scheduler.memory import MemoryCapacity, check_eviction_policy
from tests.unit.service.lifecycle.world import ESTIMATE, LIMITS, MIB, TRAINING, World


def beat(world, name, activity="working", age=0):
    launched = next(worker.launch_at for worker in world.record.workers if worker.name == name)
    world.time = max(world.time, launched + age)  # no heartbeat is older than its worker
    world.run.heartbeats[name] = Heartbeat(activity=activity, age_seconds=age)


def leave(world, name):
    attempt = world.alive.pop(name).attempt
    world.reports.append(Exited(worker=name, attempt=attempt, message="it was told to"))


def test_a_silent_worker_is_shown_and_then_replaced():
    world = World().start()
    beat(world, "learner-1", age=LIMITS.stall_seconds)
    world.tick()
    assert (world.record.reason, len(world.alive)) == ("worker_unresponsive", 4)
    beat(world, "learner-1", age=LIMITS.stall_seconds + 1)
    world.tick()
    assert set(world.alive) == {"actor-0", "evaluator-0"}
    assert "learner-1 sent no heartbeat for 20 s" in world.events[-1].message
    assert (world.settle().reason, world.alive["learner-0"].attempt) == (None, 2)


@pytest.mark.parametrize(
    ("activity", "age", "listening", "attempt"),
    [
        ("working", 500, 10, 1),  # Redis is only just back
        ("starting", 110, 500, 1),
        ("starting", 130, 500, 2),
        ("unwatched", 500, 500, 1),
    ],
)
def test_silence_counts_only_where_a_beat_was_due(activity, age, listening, attempt):
    world = World().start()
    world.seen["listening_seconds"] = listening
    beat(world, "actor-0", activity, age)
    world.settle()
    assert world.alive["actor-0"].attempt == attempt


def test_a_worker_that_is_told_to_stop_backs_off_but_spends_no_restart():
    world = World().start()
    for delay in (0.5, 1, 2, 4):
        leave(world, "actor-0")
        world.tick()
        world.tick(delay - 0.1)
        assert "actor-0" not in world.alive
        world.tick(0.2)
    for state in ("running", "running", "failed"):
        world.crash("actor-0")
        assert world.settle().state == state


def test_a_killed_replica_spends_a_restart_though_its_peer_left_in_good_order():
    world = World().start()
    for state in ("running", "running", "failed"):
        leave(world, "learner-0")
        world.crash("learner-1")
        assert world.settle().state == state


def test_a_killed_probe_starts_again():
    world = World()
    world.tick()
    world.crash("probe-0")
    world.tick()
    assert world.start().launched[1].attempt == 2


@pytest.mark.parametrize("has_saved", [True, False])
def test_a_suspend_that_had_to_kill_the_learner_says_so(has_saved):
    world = World().start()
    world.run.updates = 10
    world.ask(RequestedAction.SUSPEND)
    world.tick()
    if has_saved:
        leave(world, "learner-0")
    assert world.settle().state == "suspended"
    assert ("checkpoint_missed" in [event.reason for event in world.events]) != has_saved


@pytest.mark.parametrize(
    ("held", "limit", "state"), [(90, 1000, "running"), (110, 1000, "failed"), (90, 150, "failed")]
)
def test_only_a_run_past_its_share_of_a_full_redis_fails(held, limit, state):
    world = World(ESTIMATE).start()
    world.seen |= {"replay_bytes": held * MIB, "capacity": MemoryCapacity(redis_bytes=limit * MIB)}
    beat(world, "actor-0", "redis_full")
    world.tick()
    world.tick(LIMITS.stall_seconds - 1)
    assert (world.record.state, world.record.reason) == ("running", "redis_full")
    if held < 100:  # within its estimate, it waits for a run that is not to go first
        world.tick(2)
        assert world.record.state == "running"
        world.tick(LIMITS.stall_seconds)
    assert (world.settle().state, world.record.reason) == (state, "redis_full")


def test_time_spent_hanging_earns_no_restart():
    world = World().start()
    for state in ("running", "running", "failed"):
        world.tick(601)
        beat(world, "learner-0", age=LIMITS.stall_seconds + 1)
        world.tick()
        world.run.heartbeats.clear()
        assert world.settle().state == state


def test_a_suspend_stops_the_learners_after_the_actors_but_does_not_wait_long_for_those():
    world = World().start()
    world.record.requested_action = RequestedAction.SUSPEND

    def told(seconds):
        observations = {name: WorkerObservation(is_alive=True) for name in world.alive}
        plan = transition(world.record, Observed(seconds, observations, world.run), LIMITS)
        world.record = plan.record
        return {action.worker.role for action in plan.actions}

    assert told(0) == {"actor", "evaluator"}
    assert told(LIMITS.suspend_seconds / 5) == {"actor", "evaluator", "learner"}


@pytest.mark.parametrize(("updates", "state"), [(0, "failed"), (5, "starting")])
def test_a_passing_fault_in_the_probe_ends_only_a_run_that_has_never_worked(updates, state):
    world = World()
    world.tick()
    world.run.updates = updates
    world.crash("probe-0", retry=True)
    for _ in range(4):
        world.tick()
    assert (world.record.state, len(world.launched)) == (state, 1 + bool(updates))


def test_a_run_on_the_brink_of_a_full_disk_is_warned_once():
    world = World().start()
    for activity, reason in [("disk_full", "disk_full"), ("working", None)] * 3:
        beat(world, "learner-0", activity)
        world.tick()
        assert world.record.reason == reason
    assert [event.reason for event in world.events].count("disk_full") == 1


def test_a_run_that_must_wait_for_memory_goes_back_to_the_queue_after_its_probe():
    world = World(ESTIMATE)
    world.seen["capacity"] = MemoryCapacity(redis_bytes=150 * MIB)
    world.seen["active_runs"] = [TRAINING]
    world.tick()
    world.finish("probe-0")
    for _ in range(2):
        world.tick()
    assert (world.record.state, world.record.reason) == ("queued", "waiting_for_memory")
    assert [worker.role for worker in world.launched] == ["probe"]


def test_a_policy_that_can_evict_only_the_lease_gets_a_warning():
    world = World()
    world.seen["capacity"] = capacity = MemoryCapacity(redis_bytes=MIB, redis_policy="volatile-lru")
    assert (
        check_eviction_policy(capacity)
        is check_eviction_policy(MemoryCapacity(redis_policy="allkeys-lru"))
        is None
    )
    assert [e.reason for e in world.start().events if e.level == "warning"] == ["redis_evicts"]
