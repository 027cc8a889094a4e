"""`env.end_on_life_loss`, on a real game."""

import numpy as np
import pytest

from harness.lockstep import RunFailed
from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.spec import ExperimentSpec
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


def test_it_needs_an_environment_with_lives(new_run):
    run = new_run("Count")
    run.spec = run.spec.replace_at("env.end_on_life_loss", True)
    with pytest.raises(RunFailed, match=r'needs info\["lives"\]'):
        run.probe()


def test_the_pong_example_has_the_numbers_of_the_rainbow_paper(pytestconfig):
    text = (pytestconfig.rootpath / "examples/pong.yaml").read_text()
    spec = ExperimentSpec.model_validate(parse_document(text))
    agent, replay = spec.agent, spec.replay
    frames_per_update = 4 * agent.batch_size / replay.samples_per_insert
    assert (frames_per_update, frames_per_update * agent.target_every_updates) == (16, 32_000)
    assert (4 * replay.warmup_steps, replay.priority_exponent) == (80_000, 0.5)
    assert replay.importance_exponent.at(100_000_000 / 4) == pytest.approx(0.7)
    assert (agent.gamma, agent.n_step, agent.noisy_sigma, agent.reward_clip) == (0.99, 3, 0.5, 1)
    assert (agent.distribution.atoms, agent.epsilon.start, spec.env.frame_stack) == (51, 0, 4)
    with make_env(spec.env) as env:
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0
        assert env.unwrapped.ale.getInt("max_num_frames_per_episode") == 108_000
