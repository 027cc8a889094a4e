"""Choosing and scoring actions."""

import math

import tensorflow as tf

from replayforge.workers.ops.noise import Noise

_LOG_STD_RANGE = (-10.0, 2.0)
_LARGEST_ACTION = 0.995  # data often lies on a bound, where the inverse of tanh is infinite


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


class SquashedGaussian:
    """A distribution over [-1, 1], from `[N, 2d]` means and log deviations."""

    def __init__(self, outputs: tf.Tensor) -> None:
        self._mean, log_std = tf.split(outputs, 2, axis=-1)
        self._log_std = tf.clip_by_value(log_std, *_LOG_STD_RANGE)

    def sample(self, noise: Noise) -> tuple[tf.Tensor, tf.Tensor]:
        return self.at(noise.normal(self._mean.shape[-1]))

    def at(self, draws: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions for `[N, d]` or `[N, K, d]` standard normals, and their log densities."""
        mean, log_std = self._mean, self._log_std
        if len(draws.shape) == 3:
            mean, log_std = mean[:, None], log_std[:, None]
        unsquashed = mean + tf.exp(log_std) * draws
        return tf.tanh(unsquashed), _log_density(unsquashed, draws, log_std)

    def log_density(self, action: tf.Tensor) -> tf.Tensor:
        unsquashed = tf.atanh(tf.clip_by_value(action, -_LARGEST_ACTION, _LARGEST_ACTION))
        draws = (unsquashed - self._mean) * tf.exp(-self._log_std)
        return _log_density(unsquashed, draws, self._log_std)


def _log_density(unsquashed: tf.Tensor, draws: tf.Tensor, log_std: tf.Tensor) -> tf.Tensor:
    of_normal = -0.5 * tf.square(draws) - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh(u)^2), in a form that stays finite for large u
    log_slope = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))
    return tf.reduce_sum(of_normal - log_slope, axis=-1)
