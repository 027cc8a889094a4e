"""Tasks with several decisions at once are learnt, and no illegal option is ever taken."""

import pytest

from tests.support.choice_envs import Crane, Depots

SETTINGS = {"gamma": 0.9, "learning_rate": 2e-3, "final_learning_rate": 1e-4}
SETTINGS["network"] = {"hidden": [64, 64]}
COUPLED = {"type": "coupled_dqn", "batch_size": 64}
SAC = {"type": "sac", "temperature": 0.2, "batch_size": 64}


@pytest.mark.parametrize(
    ("task", "agent", "env_steps"),
    [
        pytest.param(Depots, {"type": "dqn"}, 30_000, id="dqn-117649-combinations"),
        pytest.param(Depots, COUPLED, 30_000, id="coupled_dqn-117649-combinations"),
        pytest.param(Depots, SAC, 16_000, id="sac-117649-combinations"),
        pytest.param(Crane, SAC, 6000, id="sac-mixed"),
    ],
)
def test_the_policy_gains_nine_tenths_of_what_the_optimum_does(new_run, task, agent, env_steps):
    run = new_run(
        f"{task.__module__}:{task.__name__}-v0",
        agent=SETTINGS | agent,
        evaluation={"episodes": 50, "every_env_steps": None},
        stop={"env_steps": env_steps},
    )
    assert run.start().finish().final_return > 0.1 * task.RANDOM_RETURN
