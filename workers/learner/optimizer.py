"""Adam and SGD as plain arithmetic on gradients that are already summed over the replicas.

Keras's optimizers sum gradients themselves, which cannot happen inside a compiled function, and
can skip a step only through a conditional, which a distribution strategy refuses.
"""

import keras
import tensorflow as tf

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.workers.algorithms.base import Stepping

_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999


class Optimizer:
    def __init__(
        self, weights: list[keras.Variable], options: AgentOptions, stepping: Stepping | None = None
    ) -> None:
        self._rate, self._bounds = stepping or Stepping()
        self.weights = [variable for variable in weights if variable.trainable]
        self._options = options
        self._steps = keras.Variable(0.0, dtype="float32", trainable=False)
        has_moments = options.optimizer == "adam"
        self._means, self._squares = (
            [keras.Variable("zeros", w.shape, trainable=False) for w in self.weights if has_moments]
            for _ in range(2)
        )

    @property
    def state(self) -> list[keras.Variable]:
        return [self._steps, *self._means, *self._squares]

    def apply(self, gradients: list[tf.Tensor], is_due: tf.Tensor | bool = True) -> tf.Tensor:
        """Returns the norm before clipping. Nothing changes unless it is finite, and due."""
        options = self._options
        learning_rate = self._rate or options.learning_rate
        norm = tf.sqrt(sum((tf.reduce_sum(tf.square(gradient)) for gradient in gradients), 0.0))
        proceeds = tf.math.is_finite(norm) & is_due
        taken = tf.cast(proceeds, tf.float32)
        limit = options.max_gradient_norm
        scale = limit / tf.maximum(norm, limit) if limit else 1.0
        gradients = [tf.where(proceeds, gradient * scale, 0.0) for gradient in gradients]
        steps = self._steps + taken  # stalls at 2**24, long after the corrections have reached 1
        self._steps.assign(steps)
        if options.optimizer == "sgd":
            for weight, gradient in zip(self.weights, gradients, strict=True):
                self._move(weight, learning_rate * gradient, proceeds)
            return norm

        steps = tf.maximum(steps, 1.0)
        rate = taken * learning_rate / (1 - _MEAN_DECAY**steps)
        square_correction = 1 / (1 - _SQUARE_DECAY**steps)
        for weight, gradient, mean, square in zip(
            self.weights, gradients, self._means, self._squares, strict=True
        ):
            new_mean = mean + taken * (1 - _MEAN_DECAY) * (gradient - mean)
            new_square = square + taken * (1 - _SQUARE_DECAY) * (tf.square(gradient) - square)
            mean.assign(new_mean)
            square.assign(new_square)
            spread = tf.sqrt(new_square * square_correction) + options.adam_epsilon
            self._move(weight, rate * new_mean / spread, proceeds)
        return norm

    def _move(self, weight: keras.Variable, step: tf.Tensor, proceeds: tf.Tensor) -> None:
        moved = weight - step
        if weight.constraint:
            moved = tf.where(proceeds, weight.constraint(moved), weight)
        weight.assign(tf.clip_by_value(moved, *self._bounds) if self._bounds else moved)
