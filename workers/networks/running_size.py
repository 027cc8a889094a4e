"""The typical size of a learnt value, by which a loss becomes free of the rewards' unit."""

import keras
import tensorflow as tf

from replayforge.workers.networks.module import Module


class RunningSize(Module):
    """A moving average of the mean absolute value in earlier batches. A loss sees only its own
    replica's share of a batch, so the present batch's mean would depend on the replicas."""

    def __init__(self, rate: float) -> None:
        """Each batch moves the average by `rate`. At 1, it is the previous batch's mean."""
        self._rate = rate
        self._size = keras.Variable(0.0, dtype="float32", trainable=False)
        super().__init__(self._size)

    def normalize(self, values: tf.Tensor) -> tf.Tensor:
        """`values` divided by the size. They are 0 until a batch has been measured."""
        return tf.math.divide_no_nan(values, tf.convert_to_tensor(self._size))

    def update(self, batch_mean: tf.Tensor) -> None:
        size = tf.convert_to_tensor(self._size)
        moved = tf.where(size > 0, size + self._rate * (batch_mean - size), batch_mean)
        self._size.assign(tf.where(tf.math.is_finite(moved), moved, size))

    def rescale(self, factor: float) -> None:
        self._size.assign(self._size.numpy() * factor)
