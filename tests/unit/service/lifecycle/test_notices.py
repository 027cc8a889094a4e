"""How a backend's notices about a worker change its run."""

import pytest

from replayforge.protocol.messages import Failed, Heartbeat
from replayforge.service.lifecycle.records import Notice
from tests.unit.service.lifecycle.world import (
    EVICTED,
    LIMITS,
    OOM,
    QUEUED,
    STARTING,
    UNSCHEDULABLE,
    UNSEEN,
    World,
    lose,
)


def probed():
    world = World()
    world.tick()
    world.finish("probe-0")
    world.tick()
    return world


def silence(world, name, seconds):
    world.run.heartbeats[name] = Heartbeat(activity="starting", age_seconds=seconds)


@pytest.mark.parametrize(
    ("notice", "reason"), [(STARTING, "start_timed_out"), (UNSCHEDULABLE, "unschedulable")]
)
@pytest.mark.parametrize("name", ["probe-0", "actor-0"])
def test_only_the_start_deadline_runs_while_a_pod_waits(name, notice, reason):
    world = probed() if name == "actor-0" else World()
    world.notices[name] = notice
    world.tick(0)
    world.tick(0)
    silence(world, name, 1e6)
    world.tick(LIMITS.start_seconds - 1)
    assert (world.record.state, world.record.reason) == ("starting", notice.reason)
    assert world.alive[name].attempt == 1
    world.tick(2)
    assert (world.settle().state, world.record.reason) == ("failed", reason)


@pytest.mark.parametrize("notice", [QUEUED, UNSEEN])
def test_a_workers_own_deadline_counts_from_when_it_is_let_go(notice):
    world = probed()
    world.notices["actor-0"] = notice
    silence(world, "actor-0", 1e6)
    for _ in range(3):
        world.tick(10 * LIMITS.start_seconds)
    assert world.record.reason == notice.reason
    world.notices.clear()
    world.tick()
    world.tick(LIMITS.probe_seconds + LIMITS.stall_seconds - 1)
    assert "actor-0" in world.alive
    world.tick(2)
    assert "actor-0" not in world.alive


def test_the_probes_deadline_does_not_run_while_it_waits_for_the_artifacts():
    world = World()
    world.tick()
    world.run.heartbeats["probe-0"] = Heartbeat(activity="artifacts_unavailable", age_seconds=0)
    world.tick(10 * LIMITS.probe_seconds)
    assert (world.record.state, world.record.reason) == ("starting", "artifacts_unavailable")
    world.run.heartbeats["probe-0"].age_seconds = LIMITS.stall_seconds + 1  # it has frozen
    world.tick(LIMITS.probe_seconds + 1)
    assert world.record.reason == "probe_timed_out"


def test_a_pod_that_can_never_start_fails_the_run_at_once():
    world = probed()
    world.notices["actor-0"] = Notice(kind="refused", reason="pod_refused", message="invalid")
    world.tick()
    assert world.record.teardown.reason == "pod_refused"


def test_a_replacement_waits_for_a_node_without_a_deadline():
    world = World().start()
    lose(world, "actor-0", EVICTED)
    world.tick(5)
    world.notices["actor-0"] = UNSCHEDULABLE
    for _ in range(3):
        world.tick(LIMITS.start_seconds)
    assert (world.record.state, world.record.reason) == ("running", "unschedulable")
    assert [event.reason for event in world.events].count("unschedulable") == 1


@pytest.mark.parametrize(("notice", "state"), [(EVICTED, "running"), (OOM, "failed")])
def test_a_replica_is_judged_by_its_own_end_and_not_by_its_peers_error(notice, state):
    world = World().start()
    for _ in range(LIMITS.max_restarts + 1):
        peer = world.alive.pop("learner-0")
        error = {"reason": "worker_error", "message": "a collective failed", "retry": True}
        world.reports.append(Failed(worker=peer.name, attempt=peer.attempt, **error))
        world.tick(1)  # the cause has yet to show
        lose(world, "learner-1", notice)
        assert world.record.reason == notice.reason
        world.settle()
    assert world.record.state == state


def test_an_eviction_is_remembered_after_its_pod_is_gone_and_shown_until_work_goes_on():
    world = World().start()
    for _ in range(LIMITS.max_restarts + 1):
        world.notices["actor-0"] = EVICTED
        world.tick()
        world.notices.clear()
        world.crash("actor-0")
        world.settle()
        silence(world, "actor-0", 0)
        world.tick()
        assert (world.record.state, world.record.reason) == ("running", "evicted")
        world.run.heartbeats["actor-0"].activity = "working"
        world.tick()
        assert world.record.reason is None


def test_an_eviction_does_not_hide_an_error_that_would_repeat():
    world = World().start()
    world.notices["learner-0"] = EVICTED
    world.crash("learner-0", retry=False)
    assert (world.settle().state, world.record.message) == ("failed", "why")
