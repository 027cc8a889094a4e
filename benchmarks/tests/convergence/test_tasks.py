"""Runs one seed of each learning task whose mark does not depend on several seeds."""

import pytest

from benchmarks.task import train
from benchmarks.tasks import TASKS
from harness.examples import example
from replayforge.api_schema.agents import AGENT_TYPES

QUICK = ("action-gap", "pendulum", "cloning", "goal-point")
SLOW = ("deep-sea", "previous-context", "taxi", "pendulum-td3", "pendulum-qt-opt", "two-peaks")
SLOW += ("dots", "cliff", "point", "mixing-tank-log", "inventory-log", "hotel-log")


@pytest.mark.parametrize(
    "name",
    [
        *QUICK,
        *(pytest.param(name, marks=pytest.mark.exhaustive) for name in SLOW),
    ],
)
def test_an_agent_does_what_it_exists_for(redis_url, tmp_path, name):
    task, scores = TASKS[name], {}
    for arm, spec in task.arms(0).items():
        run = train(redis_url, str(tmp_path), spec)
        scores[arm] = [task.measure(run)]
        run.control.close()
    assert task.is_met(scores), f"{scores}, but the mark is: {task.mark}"


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", AGENT_TYPES)
def test_each_agents_example_runs(redis_url, tmp_path, name):
    spec = example(name, evaluation={"episodes": 1}) | {"stop": {"updates": 60}}
    run = train(redis_url, str(tmp_path), spec)
    assert (run.spec.agent.type, run.state.updates) == (name, 60)
    assert run.reports("noted") == []
    run.control.close()
