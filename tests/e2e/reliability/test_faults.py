"""Each run takes several faults in turn, and must still succeed and pass the audit."""

import shutil
import signal

import psutil
import pytest

from harness.audit import audit, audit_of, saved_chunks
from harness.site import until, warnings_of
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import REPORTS

pytestmark = [pytest.mark.reliability, pytest.mark.timeout(1200)]
BUDGET = 20_000  # steps: minutes of work for slowed actors, and seconds at full speed


def start(rig, **sections):
    rig.submit(rig.numbered_spec(BUDGET) | sections)
    rig.until_training()
    rig.reach(lambda _: rig.checkpointed_updates())


def assert_succeeds(rig):
    done = rig.reach(lambda experiment: experiment["state"] == "succeeded")
    assert audit(rig).problems == []
    assert done["progress"]["final_return"] > 0
    assert (rig.site.workers(), rig.redis.client.keys()) == ([], [])
    assert list(rig.files.rglob("*.partial")) == []


def restore_from_a_backup(site):
    original, site.data = site.data, site.root / "restored"
    shutil.copytree(original, site.data)
    shutil.rmtree(original)
    site.environment["REPLAYFORGE_DATA_DIR"] = str(site.data)


def restarts(rig):
    return [(e["level"], e["message"]) for e in rig.events() if e["reason"] == "worker_restarting"]


def test_a_run_survives_workers_that_are_killed_stopped_or_frozen(new_rig):
    rig = new_rig(max_restarts=1, stall_seconds=10)
    with rig.slow_actors():
        start(rig, actors={"count": 2, "envs": 2})
        for name, number in [
            ("actor-0", signal.SIGKILL),
            ("actor-0", signal.SIGTERM),  # with its one restart spent
            ("evaluator-0", signal.SIGKILL),
            ("actor-1", signal.SIGSTOP),
        ]:
            rig.signal(name, number)
            rig.until_training()
        partial = rig.kill_in_a_checkpoint()
        rig.until_training()
        assert not partial.exists()
    assert_succeeds(rig)
    levels, messages = zip(*restarts(rig), strict=True)
    chunks, done = list(saved_chunks(rig.files)), rig.client.get(rig.run)
    for corrupted in ([*chunks, chunks[5]], [*chunks[:5], *chunks[6:]]):  # the audit must notice
        found = audit_of(done, corrupted, rig.step_logs, rig.client.metrics(rig.run))
        assert found.problems and found.counted_twice == chunks[5].steps
    assert levels == ("warning", "info", "warning", "warning", "warning")
    assert "actor-0 was killed by SIGKILL" in messages[0]
    assert "actor-1 sent no heartbeat for 10 s" in messages[3]


def test_two_replicas_survive_a_stop_a_kill_and_a_freeze_of_one(new_rig):
    rig = new_rig(max_restarts=2, stall_seconds=10)
    with rig.slow_actors():
        rig.submit(
            rig.numbered_spec(BUDGET)
            | {"learner": {"replicas": 2}, "checkpoint": {"every_seconds": 3600}}
        )
        updates = rig.until_training()["progress"]["updates"]
        assert rig.checkpointed_updates() == 0
        rig.signal("learner-1", signal.SIGTERM)
        assert rig.checkpointed_updates() >= updates
        for name, number in [("learner-1", signal.SIGKILL), ("learner-0", signal.SIGSTOP)]:
            rig.until_training()
            rig.signal(name, number)
    assert_succeeds(rig)
    assert [level for level, _ in restarts(rig)] == ["info", "warning", "warning"]


def test_workers_outlive_their_controller_and_a_lost_one_can_do_no_harm(new_rig):
    rig = new_rig()
    with rig.slow_actors():
        start(rig)
        pids, reported = rig.pids(), []

        def collect_points_in_redis():
            def has_points():
                entries = rig.redis.client.xrange(Keys.of(rig.run).reports)
                reported[:] = [REPORTS.validate_json(fields[b"json"]) for _, fields in entries]
                reported[:] = [report.point for report in reported if report.kind == "measured"]
                return len(reported) >= 5

            until(has_points)

        rig.kill_controller(meanwhile=collect_points_in_redis)
        rig.until_training()
        assert (rig.pids(), restarts(rig)) == (pids, [])
        curve = rig.client.metrics(rig.run)
        assert [curve.count(point.model_dump()) for point in reported] == [1] * len(reported)

        actor = psutil.Process(pids["actor-0"])
        actor.suspend()
        learner, partial = rig.freeze_in_a_checkpoint()
        rig.lose_track_of(actor, learner)
        rig.until_replaced("learner-0", learner.pid)
        rig.until_training()
        successors = rig.pids()
        for name in ("actor-0", "learner-0"):  # from here on, only the lost ones could write
            psutil.Process(successors[name]).suspend()
        until(lambda: not list(rig.files.glob("snapshots/*.zip")))
        before = rig.fingerprint()
        for process in (actor, learner):
            process.resume()
        until(lambda: not {actor, learner} & set(rig.site.workers()))
        assert rig.fingerprint() == before
        assert not partial.exists()
        for name in ("actor-0", "learner-0"):
            psutil.Process(successors[name]).resume()
    assert_succeeds(rig)


def test_a_run_waits_for_a_redis_that_is_cut_off_and_goes_on_after_ctrl_c_and_a_restore(new_rig):
    rig = new_rig(max_restarts=0, stall_seconds=15)
    with rig.slow_actors():
        start(rig)
        pids = rig.pids()
        rig.cut_redis_off(lambda: rig.reach(lambda e: e["reason"] == "redis_unavailable"))
        updates = rig.until_training()["progress"]["updates"]
        assert rig.pids() == pids
        rig.interrupt_controller(meanwhile=lambda: restore_from_a_backup(rig.site))
        assert rig.checkpointed_updates() >= updates
    assert_succeeds(rig)
    assert [event["reason"] for event in warnings_of(rig.client, rig.run)] == ["redis_unavailable"]


def test_a_run_goes_back_to_its_checkpoint_when_redis_forgets(new_rig):
    rig = new_rig()
    with rig.slow_actors():
        start(rig, checkpoint={"every_seconds": 4})
        for fault in (rig.empty_redis, rig.restart_redis, rig.restore_older_redis):
            saved = rig.checkpointed_updates()
            rig.reach(lambda e, saved=saved: e["progress"]["updates"] > saved + 10)
            fault()
            assert rig.until_training()["progress"]["updates"] > saved
    assert_succeeds(rig)
    assert [event["reason"] for event in rig.events()].count("redis_emptied") == 3
    assert "rolled_back" in [event["reason"] for event in rig.events()]
