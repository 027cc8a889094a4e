"""Ladders, ensembles and priors."""

import numpy as np
import pytest
import tensorflow as tf

from replayforge.workers.algorithms.agent import Exploration
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.noise import FedNoise
from tests.support.parts import follow, trained_algorithm, warm_up, window_from

FROZEN = {"optimizer": "sgd", "learning_rate": 1e-30, "batch_size": 4}


def actions_by_lane(run):
    rows = run.start().finish().rows()
    acted = rows["position"] > 0
    return [rows["action"][acted & (rows["lane"] == lane)] for lane in np.unique(rows["lane"])]


def test_the_ladder_spans_the_environments_of_all_actors(new_run):
    run = new_run(
        "Endless",
        agent=FROZEN | {"type": "ape_x", "epsilon_ladder": {"base": 0.5, "exponent": 3}},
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


def choose(new_run, options, heads, exploration, noise=None):
    run = new_run("Shapes", agent=options).probe()
    algorithm, rows = AgentBuilder(run.spec, run.environment).build(), len(exploration.enabled)
    algorithm.head.read = lambda *_: tf.tile(tf.constant([heads], tf.float32), [rows, 1, 1])
    policy_input = PolicyInput([], None, None, None)
    return algorithm.choose(
        tf.zeros([rows, 3]), policy_input, exploration, FedNoise(rows, noise or {})
    )


def test_evaluation_takes_the_heads_vote_and_ids_their_mean(new_run):
    heads, calm = [[1, 1, 0], [0, 0, 9], [0, 0, 0]], Exploration(*tf.zeros([4, 1]))
    for agent, action in (("bootstrapped_dqn", 0), ("dqn_ids", 1)):
        choice = choose(new_run, {"type": agent, "heads": 3, "prior_scale": 0}, heads, calm)
        assert choice.action.numpy().tolist() == [action]
        assert choice.values.numpy()[0] == pytest.approx([2 / 3, 3, 0])


def test_munchausen_can_sample_its_softmax(new_run):
    options = {"type": "munchausen_dqn", "sample_actions": True, "temperature": 2, "epsilon": 0}
    noise = {"uniform": tf.constant(np.random.default_rng(0).random((20_000, 7), np.float32))}
    values = 2 * np.log([[0.2], [0.3], [0.5]])
    choice = choose(new_run, options, values.tolist(), Exploration(*tf.ones([4, 20_000])), noise)
    assert np.bincount(choice.action) / 20_000 == pytest.approx([0.2, 0.3, 0.5], abs=0.015)


def test_the_trunk_learns_from_the_heads_mean_and_not_from_the_noise_head(new_run):
    options = {"type": "c51_ids", "heads": 4, "bootstrap_probability": 1, "gamma": 0, "n_step": 1}
    run = warm_up(new_run("Shapes", agent=options))
    builder = AgentBuilder(run.spec, run.environment)
    ids = builder.build()
    rows = follow(run).table.sample(np.random.default_rng(0), 1, 16).windows
    window = window_from(builder, {name: column[0] for name, column in rows.items()})
    trunk, readout = ids.head.weights[0].value, ids.head.weights[2].value
    with tf.GradientTape(persistent=True) as tape:
        loss = ids.loss(window, None)
        q = ids.head(ids.torso.unroll(window)(0), None) + ids.prior(window.frames(0, 1), None)
        plain = tf.square(tf.gather(q, window.action, batch_dims=1) - window.reward[:, None]) / 2
    assert tape.gradient(loss.metrics["distribution_loss"], trunk) is None
    for weight, share in ((trunk, 1 / 4), (readout, 1)):
        expected = share * tape.gradient(plain, weight).numpy()
        assert tape.gradient(loss.steps, weight).numpy() == pytest.approx(expected, abs=1e-4)


def test_the_prior_is_in_the_target_too(new_run):
    options = {"type": "bootstrapped_dqn", "gamma": 1, "n_step": 1, "prior_scale": 100}
    run = new_run("Endless", agent=options).probe()
    builder = AgentBuilder(run.spec, run.environment)
    algorithm, rows = builder.build(), builder.blank_windows(2)
    rows["observation_0"][:], rows["advances"][:], rows["action"][:, 1] = 1, True, [0, 1]
    q = algorithm.head(tf.ones([1, 1]), None) + algorithm.prior([tf.ones([1, 1, 1])], None)
    shortfalls = (q.numpy()[0].max(axis=0) - q.numpy()[0]).mean(axis=1)
    assert algorithm.loss(window_from(builder, rows), None).errors.numpy() == pytest.approx(
        shortfalls, rel=1e-4
    )
