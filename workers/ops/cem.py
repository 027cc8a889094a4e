"""The cross-entropy method: maximises a function of a continuous action, without gradients."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

_INITIAL_STD = 0.6  # about the standard deviation of a uniform action
_VARIANCE_FLOOR = 1e-4


def cross_entropy_search(
    value_of: Callable[[tf.Tensor], tf.Tensor], start: tf.Tensor, draws: tf.Tensor, elites: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """The last round's best `[N, d]` action in [-1, 1], and its `[N]` value.

    `value_of` maps `[N, K, d]` to `[N, K]`. `draws` are standard normal, `[N or 1, rounds, K, d]`.
    """
    mean, std = start[:, None], _INITIAL_STD
    for round_draws in tf.unstack(draws, axis=1):
        actions = tf.clip_by_value(mean + std * round_draws, -1.0, 1.0)
        values = value_of(actions)
        ranks = _ranks(values)[..., None]
        weights = tf.cast(ranks < elites, tf.float32) / elites
        mean = tf.reduce_sum(weights * actions, axis=1, keepdims=True)
        variance = tf.reduce_sum(weights * tf.square(actions - mean), axis=1, keepdims=True)
        std = tf.sqrt(tf.maximum(variance, _VARIANCE_FLOOR))
    best = tf.reduce_sum(tf.cast(ranks < 1, tf.float32) * actions, axis=1)
    return best, tf.reduce_max(values, axis=1)


def _ranks(values: tf.Tensor) -> tf.Tensor:
    """Each value's rank in its row, 0 for the highest; the earlier wins a tie. Beats a sort."""
    is_earlier = np.tri(values.shape[1], k=-1, dtype=bool)
    this, other = values[:, :, None], values[:, None, :]
    comes_before = (other > this) | (tf.equal(other, this) & is_earlier)
    return tf.reduce_sum(tf.cast(comes_before, tf.float32), axis=-1)
