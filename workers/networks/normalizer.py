"""Observation normalisation. The running statistics are weights, so every export has them."""

import keras
import tensorflow as tf

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.window import Window

_CLIP = 10.0
_ROUNDING = 1e-15  # of the squared mean: float32 values cannot have a smaller variance
_SMALLEST_VARIANCE = 1e-60  # the scale must fit a float32
_STORED_CAP = 1e4  # earlier releases capped the scale here, and their networks have learnt with it


class Normalizer(Module):
    """The running mean and variance of vector observations. Online and target networks share it.

    A feature that has never varied in training is 0, since nothing is known of its unit or effect.
    If none has varied they are all 1, since zeros would leave every ReLU off and without gradient.
    """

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
        has_none_varied = tf.cast(tf.equal(tf.reduce_max(self._scale), 0.0), tf.float32)
        return tf.clip_by_value((_vectors(stack) - mean) * scale + has_none_varied, -_CLIP, _CLIP)

    def ignore_all(self) -> None:
        """Hides every feature until the statistics have seen it vary."""
        self._scale.assign(tf.zeros([self.size]))

    def forget_constants(self) -> None:
        """Lets a feature that has never varied start again from another constant."""
        self._moments.assign(self._moments.numpy() * (self._scale.numpy() > 0))

    def batch_sums(self, window: Window) -> tf.Tensor:
        """The count, and the sums of the first, second and fourth powers of the deviations from the
        mean so far. They leave out outliers, which sums would never forget. The last row is the sum
        of all absolute deviations."""
        frames = window.frames_at(0)
        newest = tf.concat([_vectors(frames[index])[:, -1] for index in self._spans], axis=-1)
        deviations = tf.cast(newest, tf.float64) - tf.cast(self._mean, tf.float64)
        outliers = tf.concat([window.outliers(index) for index in self._spans], axis=-1)
        valid = tf.cast(window.valid()[:, None], tf.float64)
        counted = valid * tf.cast(~outliers, tf.float64)
        squares = counted * tf.square(deviations)
        terms = [counted, counted * deviations, squares, squares**2, valid * tf.abs(deviations)]
        return tf.reduce_sum(tf.stack(terms, axis=1), axis=0)

    def update(self, sums: tf.Tensor) -> None:
        added, first, second, fourth, absolute = tf.unstack(sums)
        count, total, squares = tf.unstack(tf.convert_to_tensor(self._moments))
        center, is_first = tf.cast(self._mean, tf.float64), tf.equal(count, 0)
        count += added
        total += first + added * center
        squares += second + (2 * first + added * center) * center
        mean = tf.math.divide_no_nan(total, count)
        variance = tf.math.divide_no_nan(squares, count) - tf.square(mean)
        # A feature that is rarely on, or was constant for long, must still fit within the clip.
        squared_reach = tf.math.divide_no_nan(fourth, second) * tf.cast(~is_first, tf.float64)
        shortfall = tf.nn.relu(squared_reach / _CLIP**2 - variance) * tf.sign(squared_reach)
        floor = _ROUNDING * tf.square(mean) + _SMALLEST_VARIANCE
        scale = tf.cast(tf.math.rsqrt(tf.maximum(variance + shortfall, floor)), tf.float32)
        has_varied = tf.where(is_first, variance > floor, (self._scale > 0) | (absolute > 0))
        is_capped = tf.equal(self._scale, _STORED_CAP) & (scale > _STORED_CAP)
        scale = tf.where(has_varied, scale, 0.0)
        self._moments.assign(tf.stack([count, total, squares + count * shortfall]))
        self._mean.assign(tf.cast(mean, tf.float32))
        self._scale.assign(tf.where(is_capped | tf.equal(count, 0), self._scale, scale))


def _vectors(stack: tf.Tensor) -> tf.Tensor:
    shape = [-1, stack.shape[1], stack.shape[2:].num_elements()]
    return tf.reshape(tf.cast(stack, tf.float32), shape)
