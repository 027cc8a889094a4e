"""How ensembles, priors and sampling choose actions."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.agents import act, loss_of, new_builder, random_windows
from tests.support.parts import window_from


def choose(options, heads, rows=1, **step):
    """Acts as if the Q network gave `heads` in each of the rows."""
    agent = new_builder(options).build()
    agent.algorithm.head.readout = lambda *_: tf.tile(tf.constant([heads], "float32"), [rows, 1, 1])
    return act(agent, tf.zeros([rows, 3]), **step)


def test_evaluation_takes_the_heads_vote_and_ids_their_mean():
    heads = [[1, 1, 0], [0, 0, 9], [0, 0, 0]]
    for agent, action in (("bootstrapped_dqn", 0), ("dqn_ids", 1)):
        choice = choose({"type": agent, "heads": 3, "prior_scale": 0}, heads)
        assert choice.action.numpy().tolist() == [action]
        assert choice.values.numpy()[0] == pytest.approx([2 / 3, 3, 0])


def test_munchausen_can_sample_its_softmax():
    options = {"type": "munchausen_dqn", "sample_actions": True, "temperature": 2, "epsilon": 0}
    noise = {"uniform": tf.constant(np.random.default_rng(0).random((20_000, 7), np.float32))}
    values = 2 * np.log([[0.2], [0.3], [0.5]])
    choice = choose(options, values.tolist(), 20_000, exploring=True, noise=noise)
    assert np.bincount(choice.action) / 20_000 == pytest.approx([0.2, 0.3, 0.5], abs=0.015)


def test_the_trunk_learns_from_the_heads_mean_and_not_from_the_noise_head():
    options = {"type": "c51_ids", "heads": 4, "bootstrap_probability": 1, "gamma": 0, "n_step": 1}
    builder = new_builder(options)
    ids, window = builder.build().algorithm, window_from(builder, random_windows(builder, 16))
    trunk, readout = ids.head.weights[0].value, ids.head.weights[2].value
    with tf.GradientTape(persistent=True) as tape:
        loss = loss_of(ids.agent, window)
        q = ids.head(ids.agent.torso.unroll(window)(0), None) + ids.prior(window.frames(0, 1), None)
        plain = tf.square(tf.gather(q, window.action, batch_dims=1) - window.reward[:, None]) / 2
    assert tape.gradient(loss.metrics["distribution_loss"], trunk) is None
    for weight, share in ((trunk, 1 / 4), (readout, 1)):
        expected = share * tape.gradient(plain, weight).numpy()
        assert tape.gradient(loss.steps, weight).numpy() == pytest.approx(expected, abs=1e-4)


def test_the_prior_is_in_the_target_too():
    options = {"type": "bootstrapped_dqn", "gamma": 1, "n_step": 1, "prior_scale": 100}
    builder = new_builder(options)
    algorithm, rows = builder.build().algorithm, builder.blank_windows(3)
    rows["observation_0"][:], rows["advances"][:], rows["action"][:, 1] = 1, True, [0, 1, 2]
    q = algorithm.head(tf.ones([1, 3]), None) + algorithm.prior([tf.ones([1, 1, 3])], None)
    shortfalls = (q.numpy()[0].max(axis=0) - q.numpy()[0]).mean(axis=1)
    assert loss_of(algorithm.agent, window_from(builder, rows)).errors.numpy() == pytest.approx(
        shortfalls, rel=1e-4
    )


@pytest.mark.parametrize("agent_type", ["dqn", "rainbow", "c51_ids", "neural_linucb"])
def test_exploration_picks_every_legal_action_and_no_other(agent_type):
    agent = new_builder({"type": agent_type, "epsilon": 1}, masked=True).build()
    noise = {"uniform": tf.constant(np.random.default_rng(0).random((2000, 4), np.float32))}
    mask, frames = tf.constant([[True, False, True]] * 2000), [tf.zeros([2000, 1, 3])]
    choice = act(agent, tf.zeros([2000, 3]), True, mask, noise, frames)
    assert np.bincount(choice.action) == pytest.approx([1000, 0, 1000], rel=0.1)
