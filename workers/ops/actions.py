"""Choosing and scoring actions."""

import math

import tensorflow as tf

from replayforge.plugins.algorithm import Noise

_LOG_STD_RANGE = (-10.0, 2.0)
_MAX_ACTION = 0.995  # data often lies on a bound, where the inverse of tanh is infinite


def mask_values(values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    """Makes illegal actions lose every comparison. Use it only on final `[N, A]` values."""
    return values if mask is None else tf.where(mask, values, tf.float32.min)


def greedy(values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    return tf.argmax(mask_values(values, mask), axis=-1, output_type=tf.int32)


def batched_index(outputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """From `[N, A, W]` to `[N, W]`, at each row's action. A masked sum, since the gradient of a
    gather is slower."""
    chosen = tf.equal(action[:, None], tf.range(outputs.shape[1]))
    return tf.reduce_sum(tf.where(chosen[..., None], outputs, 0.0), axis=1)


class SquashedGaussian:
    """A tanh-squashed Gaussian over [-1, 1], from `[N, 2d]` means and log standard deviations."""

    def __init__(self, outputs: tf.Tensor) -> None:
        self._mean, log_std = tf.split(outputs, 2, axis=-1)
        self._log_std = tf.clip_by_value(log_std, *_LOG_STD_RANGE)

    def mode(self) -> tf.Tensor:
        """The squashed mean, which is the greedy action."""
        return tf.tanh(self._mean)

    def sample(self, noise: Noise) -> tuple[tf.Tensor, tf.Tensor]:
        return self.reparameterize(noise.normal(self._mean.shape[-1]))

    def reparameterize(self, normals: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions for `[N, d]` or `[N, K, d]` standard normals, and their log probabilities."""
        mean, log_std = self._mean, self._log_std
        if len(normals.shape) == 3:
            mean, log_std = mean[:, None], log_std[:, None]
        unsquashed = mean + tf.exp(log_std) * normals
        return tf.tanh(unsquashed), _log_prob(unsquashed, normals, log_std)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        unsquashed = tf.atanh(tf.clip_by_value(action, -_MAX_ACTION, _MAX_ACTION))
        normals = (unsquashed - self._mean) * tf.exp(-self._log_std)
        return _log_prob(unsquashed, normals, self._log_std)


def _log_prob(unsquashed: tf.Tensor, normals: tf.Tensor, log_std: tf.Tensor) -> tf.Tensor:
    normal_log_prob = -0.5 * tf.square(normals) - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh(u)^2), in a form that stays finite for large u
    log_det_jacobian = 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))
    return tf.reduce_sum(normal_log_prob - log_det_jacobian, axis=-1)
