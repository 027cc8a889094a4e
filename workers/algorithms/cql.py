"""Conservative Q-learning on soft actor-critic (Kumar, Zhou, Tucker and Levine, 2020)."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from replayforge.api_schema.agents.offline import CONSERVATISM_RANGE, CqlOptions
from replayforge.plugins.algorithm import Batch, Loss, Noise
from replayforge.workers.algorithms.agent import Agent, OptimizerOverrides
from replayforge.workers.algorithms.sac import SoftActorCritic, SoftTarget
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.losses import gradient_only
from replayforge.workers.ops.policy import PolicyDistribution


class ConservativeQLearning(SoftActorCritic):
    options: CqlOptions

    def __init__(self, options: CqlOptions, agent: Agent) -> None:
        super().__init__(options, agent)
        self.log_conservatism = keras.Variable(math.log(options.conservatism), dtype="float32")
        if options.gap_budget is not None:  # the paper's Lagrange version
            self.add_network("conservatism", Module(self.log_conservatism))
            self.trained_with_critics.append("conservatism")
            # The optimizer clips the weight, since clipping in the loss would zero its gradient.
            low, high = map(math.log, CONSERVATISM_RANGE)
            agent.optimizer_overrides["conservatism"] = OptimizerOverrides(
                options.conservatism_learning_rate, (low, high)
            )

    def critic_loss_against(
        self, target: SoftTarget, features: Sequence[tf.Tensor], batch: Batch
    ) -> Loss:
        loss = super().critic_loss_against(target, features, batch)
        gap = self._conservative_gap(features[0], batch.action, batch.noise)
        weight = tf.exp(self.log_conservatism)
        steps = loss.steps + tf.stop_gradient(weight) * gap
        if (budget := self.options.gap_budget) is not None:
            steps += gradient_only(-weight * (tf.stop_gradient(gap) - budget))
        metrics = {**loss.metrics, "gap": gap, "conservatism": tf.fill(gap.shape, weight)}
        return Loss(steps, loss.errors, metrics)

    def policy_objective(
        self, features: tf.Tensor, pi: PolicyDistribution, action: tf.Tensor, batch: Batch
    ) -> tf.Tensor:
        q = super().policy_objective(features, pi, action, batch)
        is_cloning = batch.window.counts.updates < self.options.cloning_updates
        return tf.where(is_cloning, pi.log_prob(batch.action), q)

    def _conservative_gap(self, features: tf.Tensor, a_tm1: tf.Tensor, noise: Noise) -> tf.Tensor:
        """The log-sum-exp of Q over all actions, importance sampled, less Q of `a_tm1`."""
        count, size = self.options.action_samples, self.action_size
        beta, shape = self.options.inverse_temperature, [-1, count, size]
        normals = tf.reshape(noise.normal(count * size), shape)
        pi = self.distribution(features, None)
        sampled, sampled_log_prob = pi.critic_input(lambda _: normals)
        uniform = 2 * tf.reshape(noise.uniform(count * size), shape) - 1
        uniform_log_prob = tf.fill(sampled_log_prob.shape, -size * math.log(2))
        actions = tf.stop_gradient(tf.concat([sampled, uniform], axis=1))  # [N, 2 x count, d]
        log_probs = tf.stop_gradient(tf.concat([sampled_log_prob, uniform_log_prob], axis=1))
        q = tf.stack(self.critics(features, actions))  # [2, N, 2 x count]
        soft_maximum = tf.reduce_logsumexp(beta * q - log_probs, axis=-1) / beta
        return tf.reduce_mean(soft_maximum - tf.stack(self.critics(features, a_tm1)), axis=0)
