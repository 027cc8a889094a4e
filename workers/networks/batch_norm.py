"""Batch normalisation over the real rows of the whole batch, on every replica."""

import keras
import tensorflow as tf

from replayforge.workers.networks import training_mode

_MOMENTUM = 0.99


class BatchNormalization(keras.Layer):
    """For `[N, F]` inputs. Keras's own layer can mask rows or join replicas, but not both."""

    synchronized = True

    def __init__(self, epsilon: float) -> None:
        super().__init__()
        self._epsilon = epsilon

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape = input_shape[1:]
        self.gain = self.add_weight(shape, "ones", name="gain")
        self.shift = self.add_weight(shape, "zeros", name="shift")
        self.moving_mean = self.add_weight(shape, "zeros", trainable=False, name="moving_mean")
        self.moving_variance = self.add_weight(
            shape, "ones", trainable=False, name="moving_variance"
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        mean, variance = map(tf.convert_to_tensor, (self.moving_mean, self.moving_variance))
        if training_mode.is_training(self):
            batch_mean = _mean_of_rows(inputs)
            batch_variance = _mean_of_rows(tf.square(inputs - batch_mean))
            self.moving_mean.assign(mean + (1 - _MOMENTUM) * (batch_mean - mean))
            self.moving_variance.assign(variance + (1 - _MOMENTUM) * (batch_variance - variance))
            mean, variance = batch_mean, batch_variance
        return (inputs - mean) * (self.gain * tf.math.rsqrt(variance + self._epsilon)) + self.shift


def _mean_of_rows(rows: tf.Tensor) -> tf.Tensor:
    count = tf.constant(float(rows.shape[0]))
    if (is_real := training_mode.real_rows(rows.shape[0])) is not None:
        rows = tf.where(is_real[:, None], rows, 0.0)
        count = tf.reduce_sum(tf.cast(is_real, tf.float32))
    total, context = tf.reduce_sum(rows, axis=0), tf.distribute.get_replica_context()
    if context and context.num_replicas_in_sync > 1:
        sums = context.all_reduce("SUM", tf.concat([total, count[None]], axis=0))
        total, count = sums[:-1], sums[-1]
    return total / tf.maximum(count, 1.0)
