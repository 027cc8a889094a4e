"""Quantile and categorical values."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from replayforge.api_schema.agents.distributions import CategoricalSpec, QuantileSpec
from replayforge.workers.networks.reward_scale import RewardScale
from replayforge.workers.networks.support import Support
from replayforge.workers.ops.values import EXCESS_METRICS, Categorical, Quantiles


def categorical(**spec):
    support = Support(CategoricalSpec(**spec), RewardScale(1))
    return Categorical(support, support)


def test_the_quantile_loss_matches_a_worked_example():
    values = Quantiles(QuantileSpec(quantiles=2))
    fit = values.td_loss(tf.constant([[0.0, 1]]), tf.zeros(1), tf.ones(1), tf.constant([[0.5, 3]]))
    assert float(fit.loss[0]) == 0.90625


def test_the_projection_matches_a_worked_example():
    values = categorical(atoms=3, v_min=-1, v_max=1)
    projected, _ = values.project(tf.constant([[0, 0.5, 1]]), tf.constant([[0.2, 0.5, 0.3]]))
    assert projected.numpy()[0] == pytest.approx([0, 0.45, 0.55])


@pytest.mark.parametrize(("reward", "atom", "clipped"), [(0, 5, 0), (5, 10, 0), (100, 10, 1)])
def test_a_return_on_an_atom_or_past_the_end_keeps_its_mass(reward, atom, clipped):
    values = categorical(atoms=11, v_min=-5, v_max=5)
    projected, metrics = values.project(tf.fill([1, 11], float(reward)), tf.fill([1, 11], 1 / 11))
    assert projected.numpy()[0] == pytest.approx(np.eye(11)[atom])
    assert float(metrics["clipped_target_share"][0]) == pytest.approx(clipped)
    assert float(metrics["clipped_target_distance"][0]) == pytest.approx(9.5 * clipped)


@pytest.mark.parametrize(("rare_reward", "warnings"), [(1.06, 0), (10, 1)])
def test_a_rare_reward_far_past_the_support_is_worth_a_warning(rare_reward, warnings):
    values = categorical(v_min=-0.05, v_max=1.05)
    _, metrics = values.project(tf.constant([[0.0]] * 29 + [[rare_reward]]), tf.ones([30, 1]))
    assert len(list(values.warnings({k: np.mean(v) for k, v in metrics.items()}))) == warnings


@given(st.floats(-8, 8), st.floats(0, 1), st.integers(2, 51))
def test_the_projection_keeps_the_mass_and_the_clipped_mean(reward, discount, atoms):
    values = categorical(atoms=atoms, v_min=-5, v_max=5)
    support = np.linspace(-5, 5, atoms)
    mass = np.random.default_rng(atoms).dirichlet(np.ones(atoms))
    returns = reward + discount * support
    projected = values.project(*tf.constant(np.float32([[returns], [mass]])))[0].numpy()[0]
    assert projected.sum() == pytest.approx(1, abs=1e-5)
    assert projected @ support == pytest.approx(mass @ returns.clip(-5, 5), abs=1e-4)


@pytest.mark.parametrize("bound", [{"v_min": 500}, {"v_max": -500}, {"v_max": 3}])
def test_a_given_bound_is_kept_and_the_other_lies_beyond_it(bound):
    support = Support(CategoricalSpec(**bound), RewardScale(2))
    support.widen(7.0, 7.0)
    low, high = map(float, support.bounds())
    assert high - low > 7
    assert (low if "v_min" in bound else high) == 2 * sum(bound.values())


@pytest.mark.parametrize("rewards", [[1, 1], [-1, -1], [-4, 5]])
def test_a_free_support_grows_to_hold_an_endless_return_and_no_further(rewards):
    """Exact distributional backups of one state, whose reward is one of two at random."""
    support, target = (Support(CategoricalSpec(), RewardScale(1)) for _ in range(2))
    values = Categorical(support, target)

    @tf.function(autograph=False)
    def backup(mass):
        returns = tf.constant(rewards, tf.float32)[:, None] + 0.9 * target.atoms()
        _, metrics = values.project(returns, tf.stack([mass, mass]))
        support.widen(*(tf.reduce_mean(metrics[name]) for name in EXCESS_METRICS))
        projected, _ = values.project(returns, tf.stack([mass, mass]))
        target.weights[0].assign(support.weights[0])
        return tf.reduce_mean(projected, axis=0)

    mass = tf.fill([51], 1 / 51)
    for _ in range(600):
        mass = backup(mass)
    assert float(values.mean(tf.math.log(mass))) == pytest.approx(10 * np.mean(rewards), abs=0.1)
    low, high = map(float, support.bounds())
    assert min(-1, 10 * min(rewards)) <= low < high <= max(1, 10 * max(rewards))


def test_a_spike_widens_a_free_support_little_and_not_for_good():
    support = Support(CategoricalSpec(), RewardScale(1))
    spiked = tf.constant([[0.0]] * 63 + [[900.0]])
    _, metrics = Categorical(support, support).project(spiked, tf.ones([64, 1]))
    support.widen(*(tf.reduce_mean(metrics[name]) for name in EXCESS_METRICS))
    assert 1 < float(support.bounds()[1]) < 1.05

    @tf.function
    def idle(updates):
        for _ in tf.range(updates):
            support.widen(0.0, 0.0)

    support.widen(0.0, 100.0)
    idle(tf.constant(50_000))
    assert list(map(float, support.bounds())) == pytest.approx([-1, 1 + 100 / np.e], rel=0.02)
