"""Conservative Q-learning on soft actor-critic (Kumar, Zhou, Tucker and Levine, 2020)."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from replayforge.api_schema.agents.offline import CONSERVATISM_RANGE, CqlOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.algorithms.base import Loss, Stepping
from replayforge.workers.algorithms.sac import SoftActorCritic
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.losses import gradient_only
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


class ConservativeQLearning(SoftActorCritic):
    options: CqlOptions

    def __init__(self, options: CqlOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment)
        self.log_conservatism = keras.Variable(math.log(options.conservatism), dtype="float32")
        if options.gap_budget is not None:
            self.networks["conservatism"] = Module(self.log_conservatism)
            self.trained_with_critics.append("conservatism")
            # Clipped inside the loss instead, it would lose its gradient for good.
            least, most = map(math.log, CONSERVATISM_RANGE)
            self.stepping["conservatism"] = Stepping(
                options.conservatism_learning_rate, (least, most)
            )

    def fit_critics(
        self, copies: Sequence[tf.Tensor], window: Window, target: tf.Tensor, noise: Noise
    ) -> Loss:
        loss = super().fit_critics(copies, window, target, noise)
        gap, weight = self._gap(copies[0], window.action, noise), tf.exp(self.log_conservatism)
        steps = loss.steps + tf.stop_gradient(weight) * gap
        if (budget := self.options.gap_budget) is not None:
            steps += gradient_only(-weight * (tf.stop_gradient(gap) - budget))
        metrics = {**loss.metrics, "gap": gap, "conservatism": tf.fill([window.size], weight)}
        return Loss(steps, loss.errors, metrics)

    def merit(
        self, features: tf.Tensor, policy: SquashedGaussian, action: tf.Tensor, window: Window
    ) -> tf.Tensor:
        value = super().merit(features, policy, action, window)
        is_cloning = window.clock.updates < self.options.cloning_updates
        return tf.where(is_cloning, policy.log_density(window.action), value)

    def _gap(self, features: tf.Tensor, taken: tf.Tensor, noise: Noise) -> tf.Tensor:
        """How far a soft maximum over all actions, importance sampled, exceeds the taken one's."""
        count, size = self.options.action_samples, self.environment.actions.size
        hardness, shape = self.options.inverse_temperature, [-1, count, size]
        policy = self.distribution(features, noise)
        own, own_density = policy.at(tf.reshape(noise.normal(count * size), shape))
        uniform = 2 * tf.reshape(noise.uniform(count * size), shape) - 1
        uniform_density = tf.fill(own_density.shape, -size * math.log(2))
        actions = tf.stop_gradient(tf.concat([own, uniform], axis=1))  # [N, 2 x count, d]
        log_densities = tf.stop_gradient(tf.concat([own_density, uniform_density], axis=1))
        drawn = tf.stack(self.critics(features, actions))  # [2, N, 2 x count]
        soft_maximum = tf.reduce_logsumexp(hardness * drawn - log_densities, axis=-1) / hardness
        return tf.reduce_mean(soft_maximum - tf.stack(self.critics(features, taken)), axis=0)
