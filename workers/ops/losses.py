"""From errors to losses, and from steps to one loss and one priority per window."""

from typing import Literal

import tensorflow as tf

RegressionLoss = Literal["huber", "squared"] | None
_PRIORITY_ETA = 0.9  # from R2D2: a mean alone would wash out one surprising step


def huber(error: tf.Tensor, threshold: float = 1.0) -> tf.Tensor:
    abs_error = tf.abs(error)
    return tf.where(
        abs_error <= threshold, 0.5 * tf.square(error), threshold * (abs_error - threshold / 2)
    )


def regression_loss(error: tf.Tensor, kind: RegressionLoss) -> tf.Tensor:
    return 0.5 * tf.square(error) if kind == "squared" else huber(error)


def expectile_loss(error: tf.Tensor, expectile: float) -> tf.Tensor:
    """A squared error, weighted by `expectile` where the target lies above the estimate."""
    return tf.where(error > 0, expectile, 1 - expectile) * tf.square(error)


def td_target(r_t: tf.Tensor, discount_t: tf.Tensor, v_t: tf.Tensor) -> tf.Tensor:
    """`r_t + discount_t * v_t`. A discount of 0 hides even a NaN value."""
    return r_t + tf.math.multiply_no_nan(v_t, discount_t)


def gradient_only(loss: tf.Tensor) -> tf.Tensor:
    """Zeros with the loss's gradient, so that a side objective leaves the reported loss alone."""
    return loss - tf.stop_gradient(loss)


def aggregate(
    losses: tf.Tensor, valid: tf.Tensor, weights: tf.Tensor, global_batch_size: int
) -> tf.Tensor:
    """This replica's part of the loss, from `[B, L]` steps and `[B]` importance weights.

    Steps are summed and windows averaged. Masked or zero-weight steps add 0, even if NaN.
    """
    losses.shape.assert_is_compatible_with(valid.shape)
    weights.shape.assert_is_compatible_with(valid.shape[:1])
    per_window = tf.reduce_sum(tf.where(valid, losses, 0.0), axis=1)
    return tf.reduce_sum(tf.math.multiply_no_nan(per_window, weights)) / global_batch_size


def window_priorities(errors: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
    """From `[B, L]` errors to `[B]`. Padding counts in neither the maximum nor the mean."""
    abs_errors = tf.where(valid, tf.abs(errors), 0.0)
    mean = tf.reduce_sum(abs_errors, axis=1) / tf.reduce_sum(tf.cast(valid, tf.float32), axis=1)
    return _PRIORITY_ETA * tf.reduce_max(abs_errors, axis=1) + (1 - _PRIORITY_ETA) * mean
