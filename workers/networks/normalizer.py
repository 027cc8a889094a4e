"""Running statistics of vector observations. They are weights, so every export carries them."""

import keras
import tensorflow as tf

from replayforge._api_schema.environment import Environment
from replayforge._workers.networks.module import Module
from replayforge._workers.ops.window import Window

_CLIP = 10.0
_VARIANCE_FLOOR = 1e-8


class Normalizer(Module):
    """One serves the online and target networks alike."""

    def __init__(self, environment: Environment) -> None:
        self._leaves = [i for i, x in enumerate(environment.observations) if x.kind == "vector"]
        self.size = sum(environment.observations[index].size for index in self._leaves)
        self._mean = keras.Variable("zeros", [self.size], trainable=False)
        self._scale = keras.Variable("ones", [self.size], trainable=False)
        # Count, sum and sum of squares. In float32 the variance near a large mean is all rounding.
        self._moments = keras.Variable("zeros", [3, self.size], "float64", trainable=False)
        super().__init__(self._mean, self._scale, self._moments)

    def __call__(self, frames: list[tf.Tensor]) -> tf.Tensor:
        """The vector leaves, standardised, as `[N, frame_stack, size]`."""
        return tf.clip_by_value((self._vectors(frames) - self._mean) * self._scale, -_CLIP, _CLIP)

    def measure(self, window: Window) -> tf.Tensor:
        frames = window.frames(window.shape.burn_in, window.shape.length)
        values = tf.cast(self._vectors(frames)[:, -1], tf.float64)
        powers = tf.stack([tf.ones_like(values), values, tf.square(values)], axis=1)
        return tf.reduce_sum(powers * tf.cast(window.acts(), tf.float64)[:, None, None], axis=0)

    def absorb(self, measured: tf.Tensor) -> None:
        moments = self._moments + measured
        count, total, squares = tf.unstack(moments)
        mean = tf.math.divide_no_nan(total, count)
        variance = tf.where(count > 0, squares / count - tf.square(mean), tf.ones_like(mean))
        variance = tf.maximum(variance, _VARIANCE_FLOOR)
        self._moments.assign(moments)
        self._mean.assign(tf.cast(mean, tf.float32))
        self._scale.assign(tf.cast(tf.math.rsqrt(variance), tf.float32))

    def _vectors(self, frames: list[tf.Tensor]) -> tf.Tensor:
        leaves = [tf.cast(frames[index], tf.float32) for index in self._leaves]
        flat = [tf.reshape(x, [-1, x.shape[1], x.shape[2:].num_elements()]) for x in leaves]
        return tf.concat(flat, axis=-1)
