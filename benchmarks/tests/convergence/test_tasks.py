"""One seed of the benchmark tasks that one seed can settle."""

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.tasks import TASKS, example
from harness.lockstep import Run
from replayforge.api_schema.agents import AGENT_TYPES
from tests.support.parts import trained_algorithm

QUICK = ("action-gap", "pendulum", "cloning", "goal-point")
SLOW = ("deep-sea", "previous-context", "taxi", "pendulum-td3", "pendulum-qt-opt", "two-peaks")
SLOW += ("dots", "cliff", "point")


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
        run = Run(redis_url, str(tmp_path), spec).start().finish()
        scores[arm] = [task.measure(run)]
        run.control.close()
    assert task.is_met(scores), f"{scores}, but the mark is: {task.mark}"


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", AGENT_TYPES)
def test_each_agents_example_runs(redis_url, tmp_path, name):
    spec = example(name, evaluation={"episodes": 1}) | {"stop": {"updates": 60}}
    run = Run(redis_url, str(tmp_path), spec).start().finish()
    assert (run.spec.agent.type, run.state.updates) == (name, 60)
    assert run.reports("noted") == []
    run.control.close()


@pytest.mark.exhaustive
def test_quantiles_learn_a_normal_reward_that_no_support_was_given_for(new_run):
    agent = {"type": "qr_dqn", "learning_rate": 0.01, "epsilon": 1}
    agent["distribution"] = {"quantiles": 3, "huber_threshold": 0}
    kwargs = {"means": [20, 0], "deviations": [10, 1]}
    run = new_run("benchmarks.envs:Arms-v0", kwargs, agent=agent, stop={"env_steps": 10_000})
    quantiles = trained_algorithm(run.start().finish()).head(tf.ones([1, 1]), None).numpy()[0]
    sixth = 0.967  # standard deviations below the mean
    assert quantiles[0] == pytest.approx(20 + 10 * np.array([-sixth, 0, sixth]), abs=1)
    assert quantiles[1] == pytest.approx([-sixth, 0, sixth], abs=0.2)
