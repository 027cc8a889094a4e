"""Whole runs in other units."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from replayforge.policy.policy import act_with_values


class Signs(gymnasium.Env):
    """Name the sign that is shown. Nothing is paid at first, and from `raise_at` on far more."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, size=1.0, pay=1.0, raise_at=10**9):
        self.size, self.pay, self.raise_at, self.total = size, pay, raise_at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = self.np_random.choice([-1, 1])
        return np.float32([self.size * self.sign]), {}

    def step(self, action):
        self.total += 1
        pay = self.pay * (self.total > 400) * (1 if self.total < self.raise_at else 1e4)
        return np.float32([0]), pay * (action == (self.sign > 0)), True, False, {}


gymnasium.register("Signs-v0", Signs)
SECTIONS = {"actors": {"envs": 1}, "replay": {"warmup_steps": 200, "capacity": 600}}


def values_at(run, observation):
    return np.array(act_with_values(run.policy("latest"), [observation], None, None, None).values)


def test_a_run_in_other_units_takes_the_very_same_actions(new_run):
    size, pay = 2.0**-30, 2.0**20  # powers of two, so that not even the rounding differs
    agent = {"type": "c51", "learning_rate": 0.01, "distribution": {"atoms": 11}}
    plain, other = (
        new_run("Signs-v0", units, agent=agent, stop={"env_steps": 1500}, **SECTIONS)
        .start()
        .finish()
        for units in ({}, {"size": size, "pay": pay})
    )
    assert other.rows()["action"][-500:].tolist() == plain.rows()["action"][-500:].tolist()
    assert values_at(other, size) / pay == pytest.approx(values_at(plain, 1))
    assert values_at(plain, 1) == pytest.approx([0, 1], abs=0.1)


def test_a_far_larger_reward_that_comes_late_is_valued_in_full(new_run):
    agent = {"learning_rate": 0.01, "epsilon": 0.5}
    kwargs = {"pay": 1e-6, "raise_at": 1000}
    run = new_run("Signs-v0", kwargs, agent=agent, stop={"env_steps": 2500}, **SECTIONS)
    assert values_at(run.start().finish(), -1) == pytest.approx([0.01, 0], abs=5e-4)
    assert 100 < run.reports("measured")[-1].point.values["reward_scale"] < 600


def test_a_bandit_whose_encoder_is_never_trained_still_sees_its_context(new_run):
    agent = {"type": "neural_linucb", "encoder_updates": 0, "ridge": 1e-3}
    run = (
        new_run(
            "Signs-v0",
            {"size": 1e-6},
            agent=agent,
            actors={"envs": 1},
            replay={"warmup_steps": 500},
        )
        .start()
        .finish()
    )
    assert [values_at(run, x).argmax() for x in (-1e-6, 1e-6)] == [0, 1]
