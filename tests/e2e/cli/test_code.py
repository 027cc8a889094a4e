"""Specs with `code`, from a folder that the controller cannot import from."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from harness import CHECKOUT
from harness.servers import ObjectStore
from harness.site import reach, tiny_spec, until, worker
from tests.support.own_code import write_files, write_shop

SPEC = tiny_spec(200) | {"code": "./my_env", "env": {"import": "shop:Shop"}}
RULE = "def order(observation):\n    return {}\n"
UPLOAD_A_DAY_LATER = """
from replayforge.protocol.code_zip import CodeZip
from replayforge.service.api import code_library
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.support.own_code import zip_of

code_library.KEEP_SECONDS = 3
with idle_context(Settings()) as context:
    context.code.add(CodeZip(zip_of(("a.py", ""))))
"""


@pytest.fixture
def task(site, tmp_path):
    """The spec file. An older version of its module is installed, whose steps pay nothing."""
    installed = write_shop(tmp_path / "installed", price=0, bonus=0)
    site.environment["PYTHONPATH"] = str(installed)
    write_shop(tmp_path / "my task/my_env", price=7, bonus=10)
    write_files(tmp_path / "my task/my_env", {"rules.py": RULE.format(0)})
    return write_files(tmp_path / "my task", {"shop.json": json.dumps(SPEC)}) / "shop.json"


def returns(client, id_):
    """All that the actors and the evaluator have been paid for an episode."""
    points = [point["values"] for point in client.metrics(id_)]
    return {x[name] for x in points for name in ("train_return", "eval_return") if name in x}


def copies(site):
    return list(site.root.glob("tmp/*-code-*"))


def test_each_run_keeps_its_own_version_through_a_suspend_and_a_restart(site, task):
    controller, client = site.serve(allow_code="true", allowed_modules="", cores=64)
    first = site.json("submit", task, "--set", "stop.env_steps=10000000")["id"]
    write_shop(task.parent / "my_env", price=8, bonus=20)
    second = site.json("submit", task)["id"]
    reach(client, first, lambda experiment: experiment["progress"]["updates"] > 0)
    assert copies(site) != []
    client.suspend(first)
    steps = client.wait(first)["progress"]["env_steps"]
    assert client.wait(second)["progress"]["final_return"] == 28
    assert returns(client, second) == {28}

    controller.terminate()
    site.finish(controller)
    shutil.rmtree(task.parent)
    _, client = site.serve(allowed_modules="")
    client.resume(first, stop={"env_steps": steps + 200})
    assert client.wait(first)["progress"]["final_return"] == 17
    assert returns(client, first) == {17}

    colleague = {"REPLAYFORGE_DATA_DIR": str(site.root / "colleague")}
    colleague["REPLAYFORGE_URL"] = json.loads((site.data / "controller.json").read_text())["url"]
    colleague["REPLAYFORGE_TOKEN"] = client.create_token("team-a", role="member")["token"]
    site.environment |= colleague | {"REPLAYFORGE_ALLOW_CODE": "false"}
    assert "was not packed on this machine" in site.cli("play", first, code=1).stderr
    site.environment["REPLAYFORGE_ALLOW_CODE"] = "true"
    write_files(site.root, {"rules.py": RULE.format(1)})
    refusal = site.cli("evaluate", first, "--baseline", "rules:order", code=1).stderr
    assert "rules.py has changed since the run's snapshot" in refusal
    assert site.json("play", second, "--episodes", 1)["returns"] == [28]
    policy = client.export(first, site.root / "policy.zip")
    assert "the module shop is not allowed" in site.cli("play", policy, code=1).stderr
    assert copies(site) == []


@pytest.mark.exhaustive
def test_run_needs_no_setting_and_evaluate_can_take_edited_code(site, task):
    experiment = site.json("run", task, "--inline")
    assert experiment["progress"]["final_return"] == 17
    edited = write_shop(task.parent / "my_env", price=8, bonus=20)
    resumed = site.json("resume", "tiny", "--wait", "--set", "stop.env_steps=300")
    assert resumed["progress"]["final_return"] == 17
    site.cli("export", "tiny", "-o", "policy.zip")
    for arguments, pay in {("tiny",): 17, ("policy.zip", "--set", f"code={edited}"): 28}.items():
        report = site.json("evaluate", *arguments, "--episodes", 2)
        assert report["scores"]["policy"]["return"]["mean"] == pay
    said = site.cli("evaluate", "tiny", "--episodes", 1, "--baseline", "rules:order").stderr
    assert "is the version in the run's snapshot" in said
    assert copies(site) == []


@pytest.mark.exhaustive
def test_validate_checks_the_snapshot_and_not_the_folder(site, task):
    write_files(task.parent / "my_env", {".gitignore": "*.txt"})
    message = site.cli("validate", task, code=1).stderr
    assert "Left out: data/price.txt" in message and "a line `!NAME`) (shop.py, line " in message


@pytest.mark.exhaustive
def test_a_sweep_ranks_versions_that_step_in_subprocesses(site, task):
    write_shop(task.parent / "v2", price=8, bonus=20)
    base = SPEC | {"actors": {"envs": 1, "vectorization": "subprocess"}}
    task.write_text(json.dumps({"base": base, "grid": {"code": ["my_env", "v2"]}}))
    assert [x["scores"] for x in site.json("sweep", "run", task)["summary"]] == [[28], [17]]


@pytest.mark.exhaustive
def test_an_algorithm_and_networks_come_from_code_that_is_not_installed(site):
    spec, small = CHECKOUT / "examples/inventory/shop.yaml", ("--set", "stop={env_steps: 1200}")
    experiment = site.json("run", spec, "--set", "code=.", *small)
    assert experiment["spec"]["agent"]["type"] == "inventory.expected_sarsa"
    assert experiment["progress"]["updates"] > 0


@pytest.mark.exhaustive
@pytest.mark.reliability
def test_code_comes_from_s3_and_a_killed_worker_leaves_no_copy(site, task, tmp_path):
    s3 = ObjectStore(tmp_path / "s3")
    try:
        s3.make_bucket()
        site.environment |= s3.environment
        _, client = site.serve(allow_code="true", artifacts_url=f"s3://{s3.bucket}/lab")
        id_ = site.json("submit", task, "--set", "stop.env_steps=10000000")["id"]
        running = reach(client, id_, lambda experiment: experiment["progress"]["updates"] > 0)
        [actor] = [x for x in site.workers() if x.pid == worker(running, "actor")["pid"]]
        actor.send_signal(signal.SIGKILL)
        reach(client, id_, lambda experiment: worker(experiment, "actor")["restarts"] == 1)
        client.suspend(id_)
        assert client.wait(id_)["state"] == "suspended" and returns(client, id_) == {17}
        until(lambda: copies(site) == [])
        assert len(s3.files.find(f"{s3.bucket}/lab/code")) == 2  # the zip and its claim
        client.delete(id_)
        until(lambda: not s3.files.find(f"{s3.bucket}/lab/experiments"))
        command = [sys.executable, "-c", UPLOAD_A_DAY_LATER]
        subprocess.run(command, env=site.environment, cwd=CHECKOUT, check=True)
        [kept] = s3.files.glob(f"{s3.bucket}/lab/code/*.zip")
        assert running["spec"]["code"] not in kept
    finally:
        s3.close()
