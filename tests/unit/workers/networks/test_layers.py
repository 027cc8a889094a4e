"""Heads, noisy layers, and the faster matmul for CPUs."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box

from replayforge.workers.envs.spaces import describe_observations
from replayforge.workers.networks.heads import LINEAR, ActionValueHead
from replayforge.workers.networks.layers import Convolution, NoisyDense, cpu_matmul
from tests.support.agents import new_builder


def test_dueling_advantages_are_centred_for_each_atom():
    head = ActionValueHead(LINEAR, actions=3, width=5, dueling=True, noisy_sigma=None)
    features = tf.constant([[1.0, -2.0]])
    outputs = head(features, None).numpy()[0]
    streams = (features @ head.weights[0].value).numpy().reshape(4, 5)
    assert outputs == pytest.approx(streams[0] + streams[1:] - streams[1:].mean(axis=0), abs=1e-6)


def test_a_noisy_layer_follows_its_formula_with_shared_noise_and_with_noise_per_row():
    rng, layer = np.random.default_rng(0), NoisyDense(3, sigma=0.5)
    inputs, normal = rng.normal(size=(2, 4)).astype("f"), rng.normal(size=7).astype("f")
    shared, per_row = layer(inputs, normal), layer(inputs, np.tile(normal, (2, 1)))
    kernel, bias, kernel_sigma, _ = layer.get_weights()
    factors = np.sign(normal) * np.sqrt(np.abs(normal))
    expected = inputs @ (kernel + 0.25 * np.outer(factors[:4], factors[4:])) + bias
    assert (kernel_sigma == 0.25).all()
    assert shared.numpy() == pytest.approx(expected + 0.25 * factors[4:], abs=1e-6)
    assert per_row.numpy() == pytest.approx(shared.numpy(), abs=1e-6)


@pytest.mark.parametrize("width", [3, 7])
@pytest.mark.parametrize("units", [1, 2, 9])  # each pair takes another way
def test_the_matmul_for_cpus_has_the_gradients_of_the_plain_one(width, units):
    random = np.random.default_rng(0)
    inputs, kernel = (  # whole numbers, whose sums are exact in any order
        tf.constant(random.integers(-9, 10, shape), tf.float32)
        for shape in ([5, width], [width, units])
    )

    def gradients(product):
        with tf.GradientTape() as tape:
            tape.watch([inputs, kernel])
            loss = tf.reduce_sum(tf.square(product(inputs, kernel)))
        return tape.gradient(loss, [inputs, kernel])

    compiled = tf.function(lambda: gradients(cpu_matmul), jit_compile=True, autograph=False)
    for ours, plain in zip(compiled(), gradients(tf.matmul), strict=True):
        np.testing.assert_array_equal(ours, plain)


@pytest.mark.parametrize(("strides", "padding"), [(1, "valid"), ((2, 3), "same")])
def test_a_convolution_by_patches_has_the_values_and_gradients_of_keras(strides, padding):
    images = tf.random.stateless_normal([3, 5, 7, 2], [0, 0])
    layer = Convolution(4, (2, 3), strides, padding, bias_initializer="ones")
    layer.build(images.shape)

    def run():
        with tf.GradientTape() as tape:
            tape.watch(images)
            outputs = layer(images)
            loss = tf.reduce_sum(tf.sin(outputs))
        return [outputs, *tape.gradient(loss, [images, *layer.weights])]

    plain = run()
    layer.matmul = cpu_matmul
    for ours, wanted in zip(tf.function(run, jit_compile=True)(), plain, strict=True):
        np.testing.assert_allclose(ours, wanted, atol=2e-5)


@pytest.mark.parametrize(
    ("encoder", "side", "batch_size", "learner", "convolves"),
    [
        ("dqn", 10, 32, {}, False),
        ("dqn", 10, 2**14, {}, True),  # too many patches to hold
        ("dqn", 10, 32, {"jit_compile": False}, True),
        ("dqn", 84, 32, {}, True),
        ("data_efficient", 84, 512, {}, False),
    ],
)
def test_images_go_by_patches_only_if_those_are_few(encoder, side, batch_size, learner, convolves):
    leaves = describe_observations(Box(0, 255, (side, side, 3), np.uint8))
    network = {"hidden": [16], "image_encoder": encoder}
    agent = {"batch_size": batch_size, "network": network}
    builder = new_builder(agent, leaves=leaves, learner=learner)
    assert builder.may_convolve(builder.build_for_training()) == convolves
