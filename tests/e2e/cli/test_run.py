import json
import signal
from pathlib import Path

import numpy as np
import pytest

from harness.datasets import pendulum_mixed
from harness.site import reach, tiny_spec, until
from replayforge import load_policy
from replayforge.protocol.artifacts import VARIABLES, Artifacts, unpack


@pytest.mark.exhaustive
def test_two_runs_share_a_folder_and_leave_an_older_queue_alone(site):
    cartpole = tiny_spec() | {"name": "older", "env": {"id": "CartPole-v1"}}
    site.cli("submit", site.spec_file(cartpole))
    plain = site.start("run", site.spec_file(cartpole), "--set", "name=plain")
    site.client_of(plain)  # this controller does not allow the second run's module
    as_json = site.start("run", site.spec_file(tiny_spec()), "--json")

    *printed, policy = site.finish(plain).stdout.splitlines()
    experiment = json.loads(site.finish(as_json).stdout)
    assert site.processes() == []
    assert any(line.startswith("Final return: ") for line in printed)
    assert load_policy(policy.removeprefix("Policy: ")).act([0, 0, 0, 0])[0] in (0, 1)
    assert (experiment["state"], experiment["progress"]["env_steps"]) == ("succeeded", 400)
    states = {e["name"]: e["state"] for e in site.json("list")["items"]}
    assert states == {"older": "queued", "plain": "succeeded", "tiny": "succeeded"}


def test_an_agent_that_does_not_fit_fails_with_the_cause_before_any_learner_starts(site):
    spec = {"env": {"id": "CartPole-v1"}, "agent": {"type": "td3"}, "stop": {"env_steps": 1000}}
    experiment = site.json("run", site.spec_file(spec), code=1)
    assert experiment["state"] == "failed"
    assert "td3 needs continuous actions" in experiment["message"]
    assert [worker["role"] for worker in experiment["workers"]] == ["probe"]
    assert "td3 needs continuous actions" in site.cli("logs", experiment["id"]).stdout


@pytest.mark.reliability
def test_ctrl_c_suspends_with_a_checkpoint(site):
    process = site.start("run", site.spec_file(tiny_spec(10**9)), "--json")
    client = site.client_of(process)
    run = process.stderr.readline().split()[-1]
    reach(client, run, lambda experiment: experiment["progress"]["updates"] > 0)
    process.send_signal(signal.SIGINT)
    assert json.loads(site.finish(process, code=130).stdout)["state"] == "suspended"
    assert list(site.data.glob(f"artifacts/experiments/{run}/checkpoints/*.zip"))


@pytest.mark.exhaustive
def test_an_inline_run_is_recorded_beside_a_live_controller(site):
    _, client = site.serve(allowed_modules="")
    spec = site.spec_file(tiny_spec() | {"learner": {"replicas": 2}})
    process = site.start("run", spec, "--inline", "--json")
    run = process.stderr.readline().split()[-1]
    workers = reach(client, run, lambda experiment: len(experiment["workers"]) > 1)["workers"]
    assert [worker["role"] for worker in workers] == ["probe", "actor", "learner", "evaluator"]
    assert site.workers() == []
    result = site.finish(process)
    assert json.loads(result.stdout)["progress"]["final_return"] == 5
    assert "learner-0 finished" not in result.stderr
    assert "learner-0 finished" in site.cli("logs", "tiny", "--worker", "learner").stdout
    assert load_policy(Path(site.json("export", "tiny")["path"])).act([1])[0] == 1
    assert "workers is not allowed" in site.cli("run", spec, code=1).stderr


def test_an_environment_that_prints_and_exits_fails_an_inline_run_in_plain_json(site):
    spec = site.spec_file(tiny_spec(says="Hello", quits=True))
    result = site.cli("run", spec, "--inline", "--json", code=1)
    assert json.loads(result.stdout)["state"] == "failed"
    assert result.stderr.count("Hello") == 2
    assert "SystemExit" in site.cli("logs", "tiny").stdout


@pytest.mark.exhaustive
def test_inline_runs_of_one_seed_give_one_result(site):
    spec = site.spec_file(tiny_spec(2000) | {"env": {"id": "CartPole-v1"}, "actors": {"count": 2}})
    runs = [site.json("run", spec, "--inline", "--set", f"seed={seed}") for seed in (1, 1, 2)]
    _, client = site.serve()
    values = [client.act(run["id"], [0, 0, 0, 0], checkpoint="latest")["values"] for run in runs]
    assert values[0] == values[1] != values[2]


@pytest.mark.reliability
@pytest.mark.exhaustive
def test_an_inline_run_that_is_suspended_and_resumed_ends_as_an_unbroken_one_does(site):
    """The run is offline, since a suspend would cut an environment's episode short."""
    np.savez(site.root / "swings.npz", **pendulum_mixed(np.random.default_rng(0)))
    site.cli("dataset", "upload", "swings.npz", "--name", "swings")
    document = {
        "env": {"id": "Pendulum-v1"},
        "agent": {"type": "sac", "batch_size": 8, "network": {"hidden": [8]}},
        "data": {"offline": "swings"},
        "replay": {"priority_exponent": 0.6, "importance_exponent": 0.5},
        "evaluation": {"every_updates": 500, "episodes": 1},
        "stop": {"updates": 10**9},
    }
    spec = site.spec_file(document)
    process = site.start("run", spec, "--inline", "--json")
    broken = process.stderr.readline().split()[-1]
    until(lambda: list(site.data.glob(f"artifacts/experiments/{broken}/policies/best.zip")))
    process.send_signal(signal.SIGINT)
    reached = json.loads(site.finish(process, code=130).stdout)["progress"]["updates"]

    limit = f"stop.updates={reached + 100}"
    resumed = site.json("resume", broken, "--inline", "--set", limit)
    unbroken = site.json("run", spec, "--inline", "--set", limit)
    assert resumed["progress"]["updates"] == unbroken["progress"]["updates"] == reached + 100

    def final_state(run):
        artifacts = Artifacts(str(site.data / "artifacts"), run["id"])
        return unpack(artifacts.read(artifacts.newest_checkpoint()))[VARIABLES]

    assert final_state(resumed) == final_state(unbroken)
    assert "has met its limit" in site.cli("resume", broken, "--wait", code=1).stderr
