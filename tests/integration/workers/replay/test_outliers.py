"""One wild observation or reward must not poison any statistic."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from tests.support.parts import new_replay_buffer, trained_agent, warm_up


class Glitchy(gymnasium.Env):
    """Name the sign that is shown, 20 times. `glitches` replaces what some steps give."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (3,))

    def __init__(self, glitches):
        self.glitches, self.total = glitches, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._show(), {}

    def step(self, action):
        self.steps, self.total = self.steps + 1, self.total + 1
        glitch = self.glitches.get(str(self.total), {})
        reward = glitch.get("reward", float(action == (self.sign > 0)))
        return np.float32(glitch.get("seen", self._show())), reward, self.steps == 20, False, {}

    def _show(self):
        self.sign = self.np_random.choice([-1, 1])
        return np.float32([self.sign, 1000 + self.np_random.uniform(-1, 1), 7])


gymnasium.register("Glitchy-v0", Glitchy)
ENV = "Glitchy-v0"


@pytest.mark.parametrize(
    ("steps", "agent", "reward", "seen", "warnings"),
    [
        ([30], {}, 10, 1001, 2),  # from the probe, and from the learner
        ([30, 90, 150], {}, 1e6, 1e9, 0),
        ([30], {"reward_clip": 1e9}, 1e6, 1001, 1),
    ],
)
def test_a_batch_holds_a_wild_number_only_if_it_keeps_coming(
    new_run, steps, agent, reward, seen, warnings
):
    glitches = {str(step): {"reward": 1e6, "seen": [-1e9, 1000, 7]} for step in steps}
    agent = agent | {"network": {"hidden": [16], "normalize_observations": False}}
    run = warm_up(new_run(ENV, {"glitches": glitches}, agent=agent))
    windows = new_replay_buffer(run, updates=64).sampler.sample(np.random.default_rng(0)).windows
    assert windows["reward"].max() == reward
    assert windows["observation_0"].min() == pytest.approx(-seen, rel=1e-3)
    assert [note.reason for note in run.reports("noted")] == ["glitch"] * warnings
    assert run.rows()["reward"].max() == 1e6  # replay keeps what happened


def test_a_bandits_sums_get_no_wild_reward(new_run):
    glitches = {"30": {"reward": 1e6}}
    experience = new_replay_buffer(
        warm_up(new_run(ENV, {"glitches": glitches}, agent={"type": "neural_linucb"}))
    )
    assert experience.take_queued(500, 1, (1, 500))["reward"].max() == 10


def test_glitches_spoil_neither_the_statistics_nor_the_choice_of_the_best_policy(new_run):
    glitches = {"30": {"seen": [1e6, 0, -3e38]}, "400": {"seen": [-1e6, 1e6, 1e6]}}
    glitches["10"] = {"reward": 1e6}  # the evaluator meets it in its first episode
    network = {"hidden": [16], "normalize_observations": True}
    run = new_run(
        ENV,
        {"glitches": glitches},
        agent={"network": network},
        replay={"priority_exponent": 1, "warmup_steps": 500},
        stop={"env_steps": 2000},
    )
    run.start().finish()
    assert (np.abs(run.rows()["observation_0"][:, 0]) == 1e6).sum() == 8
    mean, scale, _ = (x.numpy() for x in trained_agent(run).networks["normalizer"].weights)
    assert mean == pytest.approx([0, 1000, 7], abs=0.3)
    assert 1 / scale == pytest.approx([1, 3**-0.5, 0], abs=0.15)
    assert max(x.score.mean_return for x in run.reports("scored")) <= 20
    assert run.final_return == 20
