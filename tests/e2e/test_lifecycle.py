"""The life cycle of a run, with a real controller, Redis and worker processes."""

import signal

import httpx
import psutil
import pytest

from harness.site import reach, tiny_spec, until, worker
from replayforge import ApiError, load_policy
from replayforge.protocol.artifacts import pack
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.processes import ProcessRef

ENDLESS = 10**9


def in_warm_up():
    return tiny_spec(ENDLESS, actor_pause=0.02) | {"replay": {"warmup_steps": 50_000}}


def has_steps(experiment):
    return experiment["progress"]["env_steps"] > 0


def scrape(site):
    folder = DataFolder(site.data)
    headers = {"Authorization": f"Bearer {folder.metrics_token_file.read_text()}"}
    return httpx.get(f"{folder.live_controller().url}/metrics", headers=headers).text


def test_a_run_survives_kills_and_a_suspend_and_ends_in_a_policy(site):
    controller, client = site.serve()
    spec = tiny_spec(ENDLESS, actor_pause=0.005) | {"checkpoint": {"every_seconds": 1}}
    spec["agent"]["epsilon"] = 0.5
    run = client.submit(spec)["id"]
    first = reach(
        client, run, lambda _: "checkpoint" in {c["kind"] for c in client.checkpoints(run)}
    )
    assert f'replayforge_experiment_env_steps{{experiment="{run}"}}' in scrape(site)

    controller.kill()
    controller.wait()
    psutil.Process(worker(first, "learner")["pid"]).kill()
    controller, client = site.serve()
    reach(client, run, lambda e: worker(e, "learner")["restarts"] == 1)
    steps = client.get(run)["progress"]["env_steps"]
    second = reach(client, run, lambda e: e["progress"]["env_steps"] > steps + 400)
    assert worker(second, "actor")["pid"] == worker(first, "actor")["pid"]

    suspended = site.json("suspend", "tiny")
    assert suspended["state"] == "suspended"
    assert (site.workers(), site.redis_keys()) == ([], [])
    saved = client.checkpoints(run)[-1]
    assert saved["updates"] == suspended["progress"]["updates"] > 0

    budget = saved["env_steps"] + 500
    client.resume(run, stop={"env_steps": budget}, actors={"count": 2})
    done = reach(client, run, lambda e: e["state"] == "succeeded")
    assert (site.workers(), site.redis_keys()) == ([], [])
    assert (done["progress"]["env_steps"], done["progress"]["final_return"]) == (budget, 5)
    assert done["progress"]["updates"] > saved["updates"]
    warnings = [event["reason"] for event in client.events(run) if event["level"] == "warning"]
    assert warnings == ["worker_restarting"]
    summary = done["summary"]
    assert (summary["verdict"], summary["last"]["env_steps"]) == ("learned", budget)
    assert summary["best"]["value"] == 5 > summary["random"]["value"]
    scores = [point for point in client.metrics(run) if "eval_return" in point["values"]]
    assert scores[-1]["env_steps"] == budget
    assert run not in scrape(site)

    policy = load_policy(client.export(run, site.root / "policy.zip"))
    for shown in (0, 1):
        reply = client.act(run, [shown], state="")
        assert reply["action"] == policy.act([shown])[0] == shown
        assert reply["values"][shown] == max(reply["values"])
    with pytest.raises(ApiError, match="observation: has shape") as refusal:
        client.act(run, [0, 1], checkpoint="latest")
    assert refusal.value.status == 422

    client.delete(run)
    assert client.experiments() == []
    until(lambda: not list(site.data.glob(f"**/{run}")))


def test_the_queue_says_why_a_run_waits_and_a_cancel_in_warm_up_frees_it(site):
    site.environment["CUDA_VISIBLE_DEVICES"] = ""
    _, client = site.serve(cores=2, probe_seconds=1)
    hanging = client.submit(tiny_spec(hang=True))["id"]
    assert client.wait(hanging)["reason"] == "probe_timed_out"
    site.close()

    _, client = site.serve(probe_seconds=120)
    first, second, third = (client.submit(in_warm_up())["id"] for _ in range(3))
    greedy = client.submit(tiny_spec() | {"learner": {"gpus": 1}})["id"]
    assert client.wait(greedy)["reason"] == "gpus_unavailable"
    assert client.get(second)["message"] == "Waits for 2 core(s); 0 of 2 are free."
    assert client.get(third)["message"] == f"Waits in the queue behind {second}."

    reach(client, first, has_steps)
    follower = client.logs(first, worker="actor", follow=True)
    assert next(follower).startswith("actor-0 | ")
    for run in (third, first):
        client.cancel(run)
    assert "actor-0 stops" in list(follower)[-1]
    assert client.get(first)["state"] == client.get(third)["state"] == "cancelled"
    reach(client, second, lambda e: e["state"] == "starting")
    client.delete(second)
    until(lambda: not site.workers() and not site.redis_keys())


@pytest.mark.reliability
@pytest.mark.exhaustive
def test_a_run_outlasts_its_redis_and_an_orderly_restart_of_its_controller(site):
    controller, client = site.serve(suspend_seconds=1)
    run = client.submit(in_warm_up())["id"]
    old_actor = worker(reach(client, run, has_steps), "actor")["pid"]
    ProcessRef.alive_in(site.data / "redis" / "server").signal(signal.SIGKILL)
    reach(client, run, lambda e: worker(e, "actor").get("pid") not in (None, old_actor))
    assert "redis_emptied" in {event["reason"] for event in client.events(run)}
    assert "another controller" in site.cli("serve", "--port", 0, code=1).stderr

    controller.send_signal(signal.SIGINT)
    assert controller.wait() == 0
    assert site.processes() == []
    assert site.json("status", run)["reason"] == "controller_stopped"
    _, client = site.serve()
    reach(client, run, lambda e: e["state"] == "starting")


def test_errors_fail_their_own_run_with_the_cause(site):
    damaged = site.json("submit", site.spec_file(tiny_spec() | {"env": {"id": "CartPole-v1"}}))[
        "id"
    ]
    folder = site.data / "artifacts" / "experiments" / damaged / "checkpoints"
    folder.mkdir(parents=True)
    (folder / "1.zip").write_bytes(pack({"manifest.json": b"{}"}))
    _, client = site.serve(max_restarts=1)
    raising = client.submit(tiny_spec(actor_error="the belt [/red] jammed"))["id"]

    assert client.wait(damaged)["reason"] == "controller_error"
    assert "format_version" in client.get(damaged)["message"]
    assert client.wait(raising)["state"] == "failed"
    assert "the belt [/red] jammed" in site.cli("status", raising).stdout.splitlines()[0]
    assert "actor-0 | Traceback (most recent call last):" in client.logs(raising)
    assert (site.workers(), site.redis_keys()) == ([], [])


@pytest.mark.exhaustive
def test_two_replicas_run_on_two_cores_and_restart_and_suspend_together(site):
    _, client = site.serve(cores=2)
    run = client.submit(tiny_spec(1500, actor_pause=0.005) | {"learner": {"replicas": 2}})["id"]
    training = reach(client, run, lambda e: e["progress"]["updates"] > 0)
    psutil.Process(worker(training, "learner")["pid"]).kill()
    steps = reach(client, run, lambda e: worker(e, "learner")["restarts"])["progress"]["env_steps"]
    again = reach(client, run, lambda e: e["progress"]["env_steps"] > steps + 300)
    assert [w["restarts"] for w in again["workers"] if w["role"] == "learner"] == [1, 1]
    client.suspend(run)
    reach(client, run, lambda e: e["state"] == "suspended")
    assert (
        max(saved["updates"] for saved in client.checkpoints(run)) >= again["progress"]["updates"]
    )
    client.resume(run, learner={"replicas": 1})
    assert reach(client, run, lambda e: e["state"] == "succeeded")["progress"]["env_steps"] == 1500


@pytest.mark.exhaustive
def test_without_a_controller_everything_ends_by_itself(site):
    controller, client = site.serve(lease_seconds=5, suspend_seconds=10)
    run = client.submit(tiny_spec(ENDLESS, actor_pause=0.005))["id"]
    reach(client, run, lambda e: e["progress"]["updates"] > 0)
    controller.kill()
    controller.wait()
    until(lambda: not site.processes())
    assert list(site.data.glob(f"artifacts/experiments/{run}/checkpoints/*.zip"))
    assert site.json("cancel", run)["state"] == "cancelled"
