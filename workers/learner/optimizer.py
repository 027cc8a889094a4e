"""Adam, AdamW and SGD as plain arithmetic on gradients that are already summed over the replicas.

Keras's optimizers sum gradients themselves, which cannot happen inside a compiled function, and
can skip a step only through a conditional, which a distribution strategy refuses.
"""

import math

import keras
import tensorflow as tf

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.workers.algorithms.agent import OptimizerOverrides

_BETA_1 = 0.9
_BETA_2 = 0.999


def is_kernel(weight: keras.Variable) -> bool:
    """Whether regularisation applies: not to biases, gains or temperatures."""
    return weight.name.endswith("kernel")


class Optimizer:
    def __init__(
        self,
        weights: list[keras.Variable],
        options: AgentOptions,
        overrides: OptimizerOverrides | None = None,
    ) -> None:
        own_rate, self._bounds = overrides or OptimizerOverrides()
        final_share = (options.final_learning_rate or 0.0) / options.learning_rate
        # A variable, so that runs which differ in their rates compile to the same program.
        self._rates = tf.Variable([own_rate or options.learning_rate, final_share], trainable=False)
        self.weights = [variable for variable in weights if variable.trainable]
        self._options = options
        self._steps = keras.Variable(0.0, dtype="float32", trainable=False)
        has_moments = options.optimizer == "adam"
        self._m, self._v = (
            [keras.Variable("zeros", w.shape, trainable=False) for w in self.weights if has_moments]
            for _ in range(2)
        )

    @property
    def state(self) -> list[keras.Variable]:
        return [self._steps, *self._m, *self._v]

    def apply(
        self,
        gradients: list[tf.Tensor],
        is_due: tf.Tensor | bool = True,
        updates: tf.Tensor | int = 0,
    ) -> tf.Tensor:
        """Takes a step if one is due and the gradient is finite. Returns the unclipped norm.
        `updates` is the run's count so far, which sets the learning rate."""
        options, learning_rate = self._options, self._learning_rate_at(updates)
        norm = tf.sqrt(sum((tf.reduce_sum(tf.square(gradient)) for gradient in gradients), 0.0))
        takes_step = tf.math.is_finite(norm) & is_due
        gate = tf.cast(takes_step, tf.float32)
        limit = options.max_gradient_norm
        scale = limit / tf.maximum(norm, limit) if limit else 1.0
        gradients = [tf.where(takes_step, gradient * scale, 0.0) for gradient in gradients]
        steps = self._steps + gate  # stalls at 2**24, long after bias correction has ended
        self._steps.assign(steps)
        decay = gate * learning_rate * options.weight_decay if options.weight_decay else None
        if options.optimizer == "sgd":
            for weight, gradient in zip(self.weights, gradients, strict=True):
                self._descend(weight, learning_rate * gradient, decay, takes_step)
            return norm

        steps = tf.maximum(steps, 1.0)
        step_size = gate * learning_rate / (1 - _BETA_1**steps)
        v_correction = 1 / (1 - _BETA_2**steps)
        for weight, gradient, m, v in zip(self.weights, gradients, self._m, self._v, strict=True):
            new_m = m + gate * (1 - _BETA_1) * (gradient - m)
            new_v = v + gate * (1 - _BETA_2) * (tf.square(gradient) - v)
            m.assign(new_m)
            v.assign(new_v)
            denominator = tf.sqrt(new_v * v_correction) + options.adam_epsilon
            self._descend(weight, step_size * new_m / denominator, decay, takes_step)
        return norm

    def _learning_rate_at(self, updates: tf.Tensor | int) -> tf.Tensor:
        options, made = self._options, tf.cast(updates, tf.float32)
        rate, final_share = tf.unstack(self._rates)
        if warmup := options.learning_rate_warmup_updates:
            rate *= tf.minimum((made + 1) / warmup, 1.0)
        if options.final_learning_rate is None:
            return rate
        done = tf.minimum(made / options.learning_rate_over_updates, 1.0)
        if options.learning_rate_curve == "cosine":
            done = (1 - tf.cos(math.pi * done)) / 2
        return rate * (1 - done + done * final_share)

    def _descend(
        self,
        weight: keras.Variable,
        step: tf.Tensor,
        decay: tf.Tensor | None,
        takes_step: tf.Tensor,
    ) -> None:
        moved = weight - step
        if decay is not None and is_kernel(weight):
            moved -= decay * weight
        if weight.constraint:
            moved = tf.where(takes_step, weight.constraint(moved), weight)
        weight.assign(tf.clip_by_value(moved, *self._bounds) if self._bounds else moved)
