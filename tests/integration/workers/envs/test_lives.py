"""`env.end_on_life_loss`, on a real game."""

import numpy as np

from replayforge.workers.envs.build import make_env
from tests.support.parts import warm_up

LIVES = 57  # where Breakout keeps them in its RAM


def test_each_life_is_an_episode_and_returns_are_of_whole_games(new_run):
    kwargs = {"obs_type": "ram"}
    run = new_run("ALE/Breakout-v5", kwargs, actors={"envs": 1}, replay={"warmup_steps": 900})
    run.spec = run.spec.replace_at("env.end_on_life_loss", True)
    rows = warm_up(run).rows()
    ram, ends = rows["observation_0"], np.flatnonzero(rows["last"][:-1])
    assert rows["terminal"][ends].all()
    assert ram[ends[:10], LIVES].tolist() == [4, 3, 2, 1, 0] * 2
    assert not rows["position"][ends + 1].any()
    assert not rows["reward"][ends + 1].any()
    lost, over = ends[ram[ends, LIVES] > 0], ends[ram[ends, LIVES] == 0]
    assert (ram[lost + 1] == ram[lost]).all()
    assert (ram[over + 1, LIVES] == 5).all()
    assert run.state.episodes == len(over)
    assert run.state.return_sum == rows["reward"][: over[-1] + 1].sum() > 0

    with make_env(run.spec.env) as env:  # as the evaluator and `play` get it
        env.reset(seed=0)
        while (result := env.step(1))[4]["lives"] == 5:
            pass
        assert not result[2]
