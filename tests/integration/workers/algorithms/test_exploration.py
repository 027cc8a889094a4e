"""Epsilon ladders and ensembles, as actors run them."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.agents import NO_XLA
from tests.support.parts import trained_algorithm

FROZEN = {"optimizer": "sgd", "learning_rate": 1e-30, "batch_size": 4}


def actions_by_lane(run):
    rows = run.start().finish().rows()
    acted = rows["position"] > 0
    return [rows["action"][acted & (rows["lane"] == lane)] for lane in np.unique(rows["lane"])]


def test_the_ladder_spans_the_environments_of_all_actors(new_run):
    run = new_run(
        "Endless",
        agent=FROZEN | {"type": "ape_x", "epsilon_ladder": {"base": 0.5, "exponent": 3}},
        learner=NO_XLA,
        actors={"count": 2, "envs": 2},
        replay={"warmup_steps": 0, "samples_per_insert": 0.01},
        stop={"env_steps": 16_000},
    )
    strays = [min(actions.mean(), 1 - actions.mean()) for actions in actions_by_lane(run)]
    assert 2 * np.array(strays) == pytest.approx([1 / 2, 1 / 4, 1 / 8, 1 / 16], rel=0.25)


def test_an_actor_follows_one_head_for_a_whole_episode(new_run):
    run = new_run(
        "Endless",
        agent=FROZEN | {"type": "bootstrapped_dqn", "heads": 20},
        learner=NO_XLA,
        actors={"envs": 2},
        replay={"warmup_steps": 0, "samples_per_insert": 0.1},
        stop={"env_steps": 4000},
    )
    episodes = np.concatenate(actions_by_lane(run)).reshape(-1, 5)
    assert (episodes == episodes[:, :1]).all()
    algorithm, frames = trained_algorithm(run), [tf.ones([1, 1, 1])]
    heads = algorithm.head(tf.ones([1, 1]), None) + algorithm.prior(frames, None)
    votes = heads.numpy()[0].argmax(axis=0)
    assert 0 < votes.mean() < 1
    assert episodes.mean() == pytest.approx(votes.mean(), abs=0.06)
