"""Observation normalisation. The running statistics are weights, so every export has them."""

import keras
import tensorflow as tf

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.window import Window

_CLIP = 10.0
_VARIANCE_FLOOR = 1e-8


class Normalizer(Module):
    """The running mean and variance of vector observations. Online and target networks share it."""

    def __init__(self, environment: EnvironmentSpec) -> None:
        self._spans: dict[int, slice] = {}  # each vector leaf's place in the statistics
        self.size = 0
        for index, leaf in enumerate(environment.observations):
            if leaf.kind == "vector":
                self._spans[index] = slice(self.size, self.size + leaf.size)
                self.size += leaf.size
        self._mean = keras.Variable("zeros", [self.size], trainable=False)
        self._scale = keras.Variable("ones", [self.size], trainable=False)
        # Count, sum and sum of squares. In float32 the variance near a large mean is all rounding.
        self._moments = keras.Variable("zeros", [3, self.size], "float64", trainable=False)
        super().__init__(self._mean, self._scale, self._moments)

    def __call__(self, index: int, stack: tf.Tensor) -> tf.Tensor:
        """One vector leaf, standardised, as `[N, frame_stack, size]`."""
        mean, scale = (x[self._spans[index]] for x in (self._mean, self._scale))
        return tf.clip_by_value((_vectors(stack) - mean) * scale, -_CLIP, _CLIP)

    def batch_sums(self, window: Window) -> tf.Tensor:
        """Count, sum and sum of squares, without outliers, which sums would never forget."""
        frames = window.frames_at(0)
        newest = [_vectors(frames[index])[:, -1] for index in self._spans]
        values = tf.cast(tf.concat(newest, axis=-1), tf.float64)
        powers = tf.stack([tf.ones_like(values), values, tf.square(values)], axis=1)
        outliers = tf.concat([window.outliers(index) for index in self._spans], axis=-1)
        is_counted = window.valid()[:, None] & ~outliers
        return tf.reduce_sum(powers * tf.cast(is_counted, tf.float64)[:, None], axis=0)

    def update(self, sums: tf.Tensor) -> None:
        moments = self._moments + sums
        count, total, squares = tf.unstack(moments)
        mean = tf.math.divide_no_nan(total, count)
        variance = tf.where(count > 0, squares / count - tf.square(mean), tf.ones_like(mean))
        variance = tf.maximum(variance, _VARIANCE_FLOOR)
        self._moments.assign(moments)
        self._mean.assign(tf.cast(mean, tf.float32))
        self._scale.assign(tf.cast(tf.math.rsqrt(variance), tf.float32))


def _vectors(stack: tf.Tensor) -> tf.Tensor:
    shape = [-1, stack.shape[1], stack.shape[2:].num_elements()]
    return tf.reshape(tf.cast(stack, tf.float32), shape)
