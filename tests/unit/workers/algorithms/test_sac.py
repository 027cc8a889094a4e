"""SAC and its squashed Gaussian, against a NumPy reference."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.noise import FedNoise
from tests.support.agents import CONTINUOUS, loss_of, new_builder, random_windows
from tests.support.parts import window_from


def reference_sample(outputs, draws):
    mean, log_std = np.split(np.float64(outputs), 2, axis=-1)
    unsquashed = mean + np.exp(log_std) * draws
    log_density = stats.norm.logpdf(unsquashed, mean, np.exp(log_std))
    return np.tanh(unsquashed), (log_density + 2 * np.log(np.cosh(unsquashed))).sum(axis=-1)


def test_the_squashed_density_is_right_even_where_tanh_saturates():
    outputs, draws = np.float32([[0.3, -1], [30, 0]]), np.float32([[0.5], [1]])
    action, log_density = SquashedGaussian(tf.constant(outputs)).reparameterize(tf.constant(draws))
    expected_action, expected_density = reference_sample(outputs, draws)
    assert action.numpy() == pytest.approx(expected_action)
    assert log_density.numpy() == pytest.approx(expected_density, rel=1e-5)


@pytest.mark.parametrize("n", [1, 2])
def test_sac_agrees_with_a_numpy_reference(n):
    options = {"type": "sac", "gamma": 0.9, "n_step": n, "temperature": 0.3, "reward_scale": 2}
    builder, rng = new_builder(options, CONTINUOUS), np.random.default_rng(0)
    sac = builder.build().algorithm
    for variable in sac.target_critics.weights:
        variable.assign(rng.normal(0, 0.3, variable.shape))
    rows = random_windows(builder, 200)
    draws = rng.normal(size=(200, 4)).astype("f")
    window = window_from(builder, rows)

    def mlp(weights, inputs):
        first, first_bias, second, second_bias = (variable.numpy() for variable in weights)
        return np.maximum(inputs @ first + first_bias, 0) @ second + second_bias

    def twins(critics, step, action):
        inputs = np.hstack([rows["observation_0"][:, step], action])
        return np.array([mlp(critics.weights[i : i + 4], inputs)[:, 0] for i in (0, 4)])

    def sample(step, draws):
        return reference_sample(mlp(sac.policy.weights, rows["observation_0"][:, step]), draws)

    action, log_density = sample(n, draws[:, :2])
    later = (twins(sac.target_critics, n, action).min(axis=0) - 0.3 * log_density) * ~rows[
        "terminal"
    ][:, n]
    target = 2 * rows["reward"][:, 1] + 0.9 * later
    if n == 2:
        second = 2 * rows["reward"][:, 2] - 0.3 * sample(1, draws[:, 2:])[1] + 0.9 * later
        target = np.where(rows["advances"][:, 1], 2 * rows["reward"][:, 1] + 0.9 * second, target)
    errors = twins(sac.critics, 0, rows["action"][:, 1]) - target
    loss = loss_of(sac.agent, window, "loss", FedNoise(200, {"normal": draws}))
    assert rows["terminal"].any()
    assert loss.steps.numpy() == pytest.approx(0.5 * (errors**2).sum(axis=0), abs=1e-3)
    assert loss.errors.numpy() == pytest.approx(np.abs(errors).mean(axis=0), abs=1e-4)

    action, log_density = sample(0, draws[:, :2])
    with tf.GradientTape() as tape:
        steps = loss_of(sac.agent, window, "policy_loss", FedNoise(200, {"normal": draws})).steps
    expected = 0.3 * log_density - twins(sac.critics, 0, action).min(axis=0)
    assert steps.numpy() == pytest.approx(expected, abs=1e-4)
    slope = tape.gradient(steps, sac.log_temperature.value)
    assert float(slope) == pytest.approx((-log_density + 2).sum(), rel=1e-4)
