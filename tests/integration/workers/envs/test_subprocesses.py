"""Environments in processes of their own: the same rows, and no process left behind."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest

from harness import CHECKOUT
from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs import subprocesses
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.lives import training_env
from replayforge.workers.envs.subprocesses import SubprocessEnvs
from replayforge.workers.runtime.errors import EnvironmentFault, EnvironmentUnavailable
from tests.support.collecting import describe, describe_with_mask
from tests.support.vector_envs import assert_same_rows
from tests.toy_envs import Count

EXHAUSTIVE = pytest.mark.exhaustive
ACTIONS = np.zeros(2, np.int32)
# Steps two simulators. Once one hangs, it prints which one the heartbeat would name, and dies.
HUNG_ACTOR = """
import os, pathlib, sys, threading, time, numpy
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections import EnvSpec
from replayforge.workers.envs.subprocesses import SubprocessEnvs
from replayforge.workers.runtime.activity import ActivityTracker

def watch():
    while not (pathlib.Path(spec.kwargs["folder"], "hung").exists() and activity.environment):
        time.sleep(0.01)
    print(activity.environment, flush=True)
    os._exit(1)

spec, activity = EnvSpec.model_validate_json(sys.argv[1]), ActivityTracker()
envs = SubprocessEnvs(spec, EnvironmentSpec.model_validate_json(sys.argv[2]), [0, 1], activity)
threading.Thread(target=watch, daemon=True).start()
envs.reset()
while True:
    envs.step(numpy.zeros(2, int))
"""


def simulator(folder, fault=None, **more):
    kwargs = {"folder": str(folder), "fault": fault}
    path = "tests.support.simulators:Simulator"
    return EnvSpec.model_validate({"import": path, "kwargs": kwargs} | more)


def two_of(spec):
    return closing(SubprocessEnvs(spec, describe(Count()), [0, 1]))


def pids(folder):
    return [int((folder / f"{seed}.pid").read_text()) for seed in (0, 1)]


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def compare(spec, environment):
    plain = [training_env(make_env(spec), environment, i, spec.end_on_life_loss) for i in (0, 1)]
    with closing(SubprocessEnvs(spec, environment, [0, 1])) as envs:
        return assert_same_rows(environment, envs, plain)


@pytest.mark.parametrize(
    "kwargs",
    [
        {"observations": "nested", "masked": True},
        pytest.param({"observations": "image", "actions": "continuous"}, marks=EXHAUSTIVE),
    ],
)
def test_the_rows_are_those_of_the_plain_collector(kwargs):
    spec = EnvSpec(id="tests.toy_envs:Shapes-v0", kwargs=kwargs)
    environment = describe_with_mask(make_env(spec))
    environment.frame_stack = environment.action_repeat = 2
    compare(spec, environment)


@pytest.mark.exhaustive
def test_a_lost_life_ends_an_episode_and_returns_are_of_whole_games(tmp_path):
    rows, returns = compare(simulator(tmp_path, end_on_life_loss=True), describe(Count()))
    assert set(rows["position"][rows["last"]]) == {4, 5}
    assert returns == [9] * np.count_nonzero(rows["position"] == 5)


@pytest.mark.exhaustive
@pytest.mark.timeout(120)
def test_they_step_at_once_outlast_ctrl_c_and_are_closed_or_else_killed(tmp_path, monkeypatch):
    with two_of(simulator(tmp_path, "meet")) as envs:
        envs.reset()
        os.kill(pids(tmp_path)[0], signal.SIGINT)
        assert envs.step(ACTIONS).position.tolist() == [1, 1]
    assert len(list(tmp_path.glob("*.closed"))) == 2
    assert not any(map(is_alive, pids(tmp_path)))

    monkeypatch.setattr(subprocesses, "_CLOSE_SECONDS", 0.1)
    with two_of(simulator(tmp_path, "never_closes")) as envs:
        envs.reset()
    assert not any(map(is_alive, pids(tmp_path)))


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        pytest.param("nan", " at step 3 of its episode: reward is nan", marks=EXHAUSTIVE),
        ("killed", ": its process was killed by signal 9"),
        pytest.param(
            "exits_but_its_fork_lives", ": its process exited with code 7", marks=EXHAUSTIVE
        ),
    ],
)
def test_a_fault_or_a_crash_names_the_environment(tmp_path, fault, message):
    with two_of(simulator(tmp_path, fault)) as envs:
        envs.reset(), envs.step(ACTIONS), envs.step(ACTIONS)
        with pytest.raises(EnvironmentFault, match=f"^environment 1 failed{message}"):
            envs.step(ACTIONS)
    assert not any(map(is_alive, pids(tmp_path)))


@pytest.mark.exhaustive
def test_an_environment_that_cannot_be_built_keeps_its_reason():
    with two_of(EnvSpec(id="Absent-v0")) as envs, pytest.raises(EnvironmentUnavailable):
        envs.reset()


@pytest.mark.timeout(120)
def test_a_hung_environment_is_named_and_dies_with_its_actor(tmp_path):
    arguments = simulator(tmp_path, "hang").model_dump_json(), describe(Count()).model_dump_json()
    command = [sys.executable, "-c", HUNG_ACTOR, *arguments]
    assert subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE).stdout == b"1\n"
    while any(map(is_alive, pids(tmp_path))):
        time.sleep(0.01)


def test_a_run_takes_its_steps_exactly_and_its_memory_estimate_counts_the_processes(new_flow_run):
    def new_run(vectorization):
        actors = {"envs": 2, "vectorization": vectorization}
        return new_flow_run("Count", actors=actors, stop={"env_steps": 301}).probe()

    run, plain = new_run("subprocess"), new_run("sync")
    before = set(psutil.Process().children())
    run.start().until(lambda state: state.env_steps)
    children = set(psutil.Process().children()) - before
    used = sum(child.memory_info().rss for child in children)
    estimates = [x.reports("probed")[0].memory.actor_bytes for x in (run, plain)]
    assert len(children) == 2
    assert 0.7 < (estimates[0] - estimates[1]) / used < 2

    assert run.finish().state.env_steps == run.rows()["reward"].sum() == 301
    assert not any(child.is_running() for child in children)
