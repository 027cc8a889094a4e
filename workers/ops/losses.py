"""From errors to losses, and from steps to one loss and one priority per window."""

from typing import Literal

import tensorflow as tf

RegressionLoss = Literal["huber", "squared"] | None
_PRIORITY_MAX_SHARE = 0.9  # from R2D2: a mean alone would wash out one surprising step


def huber(error: tf.Tensor, threshold: float = 1.0) -> tf.Tensor:
    size = tf.abs(error)
    return tf.where(size <= threshold, 0.5 * tf.square(error), threshold * (size - threshold / 2))


def regression_loss(error: tf.Tensor, kind: RegressionLoss) -> tf.Tensor:
    return 0.5 * tf.square(error) if kind == "squared" else huber(error)


def gradient_only(loss: tf.Tensor) -> tf.Tensor:
    """Zeros with the loss's gradient, so that a side objective leaves the reported loss alone."""
    return loss - tf.stop_gradient(loss)


def aggregate(
    losses: tf.Tensor, valid: tf.Tensor, weights: tf.Tensor, global_batch_size: int
) -> tf.Tensor:
    """This replica's part of the loss, from `[B, L]` steps and `[B]` importance weights.

    Steps are summed and windows averaged. What is masked or has weight 0 adds 0, even if NaN.
    """
    losses.shape.assert_is_compatible_with(valid.shape)
    weights.shape.assert_is_compatible_with(valid.shape[:1])
    per_window = tf.reduce_sum(tf.where(valid, losses, 0.0), axis=1)
    return tf.reduce_sum(tf.math.multiply_no_nan(per_window, weights)) / global_batch_size


def window_priorities(errors: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    """From `[B, L]` errors to `[B]`. Padding counts in neither the maximum nor the mean."""
    sizes = tf.where(valid, tf.abs(errors), 0.0)
    mean = tf.reduce_sum(sizes, axis=1) / tf.reduce_sum(tf.cast(valid, tf.float32), axis=1)
    return _PRIORITY_MAX_SHARE * tf.reduce_max(sizes, axis=1) + (1 - _PRIORITY_MAX_SHARE) * mean
