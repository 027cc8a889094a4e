"""Runs that exceed a resource limit or break report the cause, and do not affect other runs."""

import re
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from harness.audit import audit
from harness.fault_envs import SLOW_FILE
from harness.rig import serve, small_spec
from harness.site import reach, until, worker
from replayforge.protocol.control import RunControl
from replayforge.protocol.keys import Keys

pytestmark = [pytest.mark.reliability, pytest.mark.timeout(1200)]
MIB = 2**20


def pictures(shape, capacity, blank_in_probe=False):
    """A spec whose warm-up alone fills replay, so that a test need not wait for its learner."""
    spec = small_spec("Pictures", 10**8, shape=shape, blank_in_probe=blank_in_probe)
    return spec | {"replay": {"capacity": capacity, "warmup_steps": capacity}}


def ended(client, run):
    return reach(client, run, lambda e: e["state"] in ("succeeded", "failed", "cancelled"))


def test_a_run_that_cannot_fit_is_refused_or_waits_with_the_numbers(site, own_redis):
    _, client = serve(site, redis_url=own_redis.url, memory_bytes="8GiB")
    atari = pictures([84, 84, 4], 10**6)
    refused = ended(client, client.submit(atari)["id"])
    assert refused["reason"] == "insufficient_memory"
    assert re.search(r"about [67]\d\.\d GiB, but this machine allows 8.0 GiB", refused["message"])
    for name in ("redis_bytes", "learner_bytes"):
        assert 1 < refused["memory"][name] / (84 * 84 * 4 * 10**6) < 1.35
    assert [w["role"] for w in refused["workers"]] == ["probe"]
    crowd = ended(
        client, client.submit(small_spec("Faulty", fault="") | {"actors": {"count": 1024}})["id"]
    )
    assert (crowd["reason"], len(crowd["workers"])) == ("insufficient_memory", 1)

    own_redis.client.config_set("maxmemory", 1024 * MIB)
    message = ended(client, client.submit(atari)["id"])["message"]
    assert re.search(r"about 3\d\.\d GiB in Redis, whose maxmemory is 1.0 GiB", message)

    own_redis.client.config_set("maxmemory", 32 * MIB)
    first = client.submit(pictures([32, 32, 4], 4000))["id"]
    filled = reach(client, first, lambda e: e["progress"]["env_steps"] >= 4000)
    used = RunControl(own_redis.client, first).replay_bytes()
    assert used < filled["memory"]["redis_bytes"] < 1.35 * used
    second = client.submit(pictures([32, 32, 4], 4000))["id"]
    reach(client, second, lambda e: (e["state"], e["reason"]) == ("queued", "waiting_for_memory"))
    client.cancel(first)
    reach(client, second, lambda e: len(e["workers"]) > 1)
    client.cancel(second)

    own_redis.client.config_set("maxmemory-policy", "allkeys-lru")
    assert ended(client, client.submit(atari)["id"])["reason"] == "redis_evicts"


def test_a_full_redis_fails_only_the_run_that_filled_it(new_rig):
    rig = new_rig(stall_seconds=10, max_restarts=0)
    client, server = rig.client, rig.redis.client
    server.config_set("maxmemory", 32 * MIB)
    with rig.slow_actors():
        rig.submit(rig.numbered_spec(20_000))
        rig.until_training()
        underestimated = pictures([32, 32, 4], 50_000, blank_in_probe=True)
        greedy = ended(client, client.submit(underestimated)["id"])
        assert greedy["reason"] == "redis_full"
        assert "against an estimate of" in greedy["message"]
        rig.until_training()

        server.config_set("maxmemory", server.info()["used_memory"] + 8 * MIB)
        server.setrange("another application's", 16 * MIB, "x")
        waiting = rig.reach(lambda experiment: experiment["reason"] == "redis_full")
        assert waiting["message"].startswith("actor-0 waits for room in Redis")
        late = client.submit(small_spec("Faulty", fault=""))["id"]
        reach(client, late, lambda experiment: experiment["reason"] == "redis_full")
        client.cancel(late)
        assert ended(client, late)["state"] == "cancelled"
        assert server.keys(f"*{late}*") == server.keys(f"*{greedy['id']}*") == []
        client.suspend(rig.run)
        suspended = rig.reach(lambda experiment: experiment["state"] == "suspended")
        assert rig.checkpointed_updates() == suspended["progress"]["updates"]
        assert "checkpoint_missed" not in [event["reason"] for event in rig.events()]
        server.config_set("maxmemory", 0)
    client.resume(rig.run)
    rig.reach(lambda experiment: experiment["state"] == "succeeded")
    assert audit(rig).problems == []


def test_a_run_waits_on_a_full_disk_and_says_so(site, redis_url):
    site.data.mkdir()
    site.mount_small_disk(site.data, 64)
    controller, client = serve(site, redis_url=redis_url, max_restarts=0)
    slow_file = site.root / SLOW_FILE
    slow_file.touch()
    run = client.submit(small_spec("Numbered", 10_000, step_logs=str(site.root)))["id"]
    reach(client, run, lambda experiment: experiment["progress"]["updates"])

    filler = Path(f"/proc/{controller.pid}/root{site.data}/filler")
    with suppress(OSError):
        filler.write_bytes(bytes(64 * MIB))
    waiting = reach(client, run, lambda experiment: experiment["reason"] == "disk_full")
    assert "waits for room on the disk" in waiting["message"]
    assert client.act(run, [0] * 6, checkpoint="latest")["action"] in (0, 1)
    filler.unlink()
    slow_file.unlink()
    assert ended(client, run)["state"] == "succeeded"


def test_broken_runs_name_their_causes_beside_a_slow_one_that_succeeds(site):
    faults = {
        "nan": ("environment_fault", "actor-0: environment 0 failed at step 5", "Traceback"),
        "diverge": ("diverged", "learner-0: ", "Traceback"),
        "hang": ("environment_hung", "environment 0 gave no answer for 15 s", "sleep(3600)"),
        "native_hang": ("worker_unresponsive", "hangs in native code", "envs.py"),
    }
    _, client = serve(site, stall_seconds=15, max_restarts=0)
    specs = {fault: small_spec("Faulty", 4000, fault=fault) for fault in ("slow", *faults)}
    specs["diverge"]["agent"] |= {"learning_rate": 1e12, "network": {"hidden": [16] * 4}}
    runs = {fault: client.submit(spec)["id"] for fault, spec in specs.items()}
    reach(client, runs["slow"], lambda e: e["message"] == "actor-0 waits for its environment.")
    for fault, (reason, words, logged) in faults.items():
        failed = ended(client, runs[fault])
        assert (failed["state"], failed["reason"]) == ("failed", reason)
        assert words in failed["message"]
        assert logged in "\n".join(client.logs(runs[fault]))
    assert ended(client, runs["slow"])["state"] == "succeeded"


def test_a_follower_keeps_up_with_a_worker_that_prints_without_end(site):
    _, client = serve(site, max_log_bytes="300KiB")
    run = client.submit(small_spec("Faulty", fault="flood"))["id"]
    numbers = []
    for line in client.logs(run, worker="actor", follow=True):
        if found := re.fullmatch(r"actor-0 \| (\d+) x{1000}", line):
            numbers.append(int(found[1]))
            if numbers[-1] > 3000 >= numbers[-2]:  # ten times the limit
                client.cancel(run)
    assert numbers == sorted(set(numbers)) and numbers[-1] > 3000
    logs = site.data.glob(f"workers/{run}/actor-0*.log")
    assert sum(log.stat().st_size for log in logs) <= 300 * 1024


@pytest.mark.exhaustive
def test_a_paused_actor_holds_up_no_other_with_40_mb_of_weights(new_rig):
    rig = new_rig(max_restarts=0)
    spec = rig.numbered_spec(10**6) | {"checkpoint": {"every_seconds": 3600}}
    spec["agent"]["network"] = {"hidden": [3200, 3200]}
    spec["replay"]["samples_per_insert"] = 0.25
    rig.submit(spec | {"actors": {"count": 2, "envs": 1}})
    rig.until_training()
    assert rig.redis.client.hstrlen(Keys.of(rig.run).policy, "weights") > 20 * 10**6  # float16

    paused = psutil.Process(worker(rig.client.get(rig.run), "actor")["pid"])
    paused.suspend()
    rig.reach(lambda experiment: experiment["reason"] == "worker_unresponsive")
    for _ in range(2):
        rig.until_training()
    # Weights do not pile up in Redis for the paused actor: at most one reply waits.
    assert max(int(c["omem"]) for c in rig.redis.client.client_list()) < 25 * MIB

    def steps():
        return [file.stat().st_size for file in rig.step_logs.glob("*.steps")]

    before = steps()
    paused.resume()
    until(lambda: all(now > then + 100 for now, then in zip(steps(), before, strict=True)))
    rig.client.cancel(rig.run)
    assert ended(rig.client, rig.run)["state"] == "cancelled"
    assert rig.events("warning") == []
