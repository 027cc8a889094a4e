"""Algorithms learn values that are known exactly."""

import numpy as np
import pytest
import tensorflow as tf

from replayforge.policy.policy import act_with_values
from tests.support.agents import install_plugins
from tests.support.parts import trained_algorithm
from tests.toy_envs import Ring

UNSCORED = {"every_env_steps": None, "episodes": 1}


def test_entropy_free_critics_value_an_endless_reward_without_the_bonus(new_run):
    agent = {"type": "sac", "gamma": 0.9, "learn_temperature": False, "tau": 0.2, "batch_size": 64}
    agent |= {"entropy_free_critics": {"samples": 4}, "learning_rate": 3e-3}
    run = new_run(
        "Endless", {"continuous": True}, agent=agent, evaluation=UNSCORED, stop={"updates": 2500}
    )
    run.start().finish()
    assert act_with_values(
        run.policy("latest"), [1], None, None, None
    ).state_value == pytest.approx(10, abs=0.1)
    soft = trained_algorithm(run).critics(tf.ones([1, 1]), tf.zeros([1, 1]))
    assert np.ravel(soft) == pytest.approx(10 + 9 * np.log(2), abs=0.3)  # nearly uniform actions


def test_c_learning_finds_the_exact_density_of_future_states(new_run):
    gamma = 0.7
    agent = {
        "type": "c_learning",
        "gamma": gamma,
        "max_odds": 1e6,
        "future_share": 0.0,
        "tau": 0.05,
    }
    agent |= {"batch_size": 1024, "learning_rate": 1e-3}
    agent["network"] = {"hidden": [64], "normalize_observations": False}  # states go in raw below
    replay = {"warmup_steps": 30_000, "samples_per_insert": 1024}
    run = new_run("Ring", agent=agent, replay=replay, evaluation=UNSCORED, stop={"updates": 2500})
    algorithm = trained_algorithm(run.start().finish())
    state, goal = np.eye(5, dtype=np.float32)[np.indices((5, 5)).reshape(2, -1)]
    # The targets average out the last updates' noise.
    logits = algorithm.target_critics(tf.concat([state, goal], -1), tf.zeros([25, 1]))
    density = np.exp(np.mean(logits, axis=0)).reshape(5, 5) / 5  # all states are equally common
    exact = (1 - gamma) * Ring.CHANCES @ np.linalg.inv(np.eye(5) - gamma * Ring.CHANCES)
    assert np.ptp(exact) > 0.25
    assert density == pytest.approx(exact, abs=0.03)


def test_a_plugin_bootstraps_through_time_limits_to_the_true_value(new_run, tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch, ddpg="tests.support.user_parts:Ddpg")
    agent = {"type": "lab.ddpg", "gamma": 0.8, "n_step": 2, "learning_rate": 0.01}
    run = new_run("Endless", {"continuous": True}, agent=agent | {"target_every_updates": 10})
    answer = act_with_values(run.start().finish().policy("latest"), [1], None, None, None)
    assert answer.state_value == pytest.approx(1 / (1 - 0.8), abs=0.1)
    assert np.abs(run.rows()["action"]).max() == 1  # its noise goes further
