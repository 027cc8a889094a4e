import pytest

from harness.outside_cartpole import SPEC, train_across_kills

pytestmark = pytest.mark.reliability


def test_a_simulator_in_javascript_outlives_a_killed_actor_and_a_killed_controller(site):
    # Points are 125 calls apart. Uncut, a good policy's episodes would outlast the run.
    evaluation = {"every_env_steps": 1000, "episodes": 3, "max_episode_steps": 50}
    short = {"stop": {"env_steps": 4000}, "evaluation": evaluation}
    client, done = train_across_kills(site, SPEC | short)
    assert 4000 <= done["progress"]["env_steps"] < 4008  # a call of 8 steps is taken whole
    assert [w["restarts"] for w in done["workers"]] == [0, 1, 0, 0]
    assert done["progress"]["best_eval_return"] > 0
    falling = {"position": 0, "speed": 0, "angle": 0.1, "spin": 1}
    assert client.act(done["id"], falling)["action"] == "right"
    assert site.workers() == []
