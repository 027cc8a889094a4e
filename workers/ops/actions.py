"""Choosing and scoring actions."""

import math

import tensorflow as tf

from replayforge._workers.ops.noise import Noise

_LOG_STD_RANGE = (-10.0, 2.0)


def mask_values(values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    """Makes illegal actions lose every comparison. Apply it to final `[N, A]` values alone."""
    return values if mask is None else tf.where(mask, values, tf.float32.min)


def greedy(values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    return tf.argmax(mask_values(values, mask), axis=-1, output_type=tf.int32)


def epsilon_greedy(
    values: tf.Tensor, mask: tf.Tensor | None, epsilon: tf.Tensor, noise: Noise
) -> tf.Tensor:
    at_random = noise.uniform(1) < epsilon[:, None]
    return greedy(tf.where(at_random, noise.uniform(values.shape[-1]), values), mask)


def pick(outputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """From `[N, A, W]` to each row's action's `[N, W]`. A gather's gradient is slower."""
    chosen = tf.equal(action[:, None], tf.range(outputs.shape[1]))
    return tf.reduce_sum(tf.where(chosen[..., None], outputs, 0.0), axis=1)


def squashed_gaussian(outputs: tf.Tensor, noise: Noise) -> tuple[tf.Tensor, tf.Tensor]:
    """From `[N, 2d]` means and log deviations to an action in [-1, 1] and its log density."""
    mean, log_std = tf.split(outputs, 2, axis=-1)
    log_std = tf.clip_by_value(log_std, *_LOG_STD_RANGE)
    draw = noise.normal(mean.shape[-1])
    unsquashed = mean + tf.exp(log_std) * draw
    log_density = -0.5 * tf.square(draw) - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh(u)^2), in a form that stays finite for large u
    log_slope = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))
    return tf.tanh(unsquashed), tf.reduce_sum(log_density - log_slope, axis=-1)
