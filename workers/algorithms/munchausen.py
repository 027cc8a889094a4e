"""Munchausen DQN (Vieillard, Pietquin and Geist, 2020)."""

import tensorflow as tf

from replayforge.api_schema.agents.munchausen import MunchausenOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.algorithms.q_base import Passes, QLearner
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import mask_values, pick
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.values import Scalar
from replayforge.workers.ops.window import Window


class Munchausen(QLearner):
    options: MunchausenOptions

    def __init__(self, options: MunchausenOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment, width=1)

    def td_loss(self, window: Window, passes: Passes, noise: Noise) -> tuple[Loss, tf.Tensor]:
        options = self.options
        q_now = self.head.read(passes.embedding, noise)  # [N, A, 1]
        target_now, target_next = (self.target_head(passes.target(k), noise) for k in range(2))
        # Temperature times the target's log-policy. It is earned on a terminal step too.
        log_policy = pick(target_now, window.action) - self._soft_value(target_now, window.mask())
        bonus = options.alpha * tf.clip_by_value(log_policy[:, 0], options.bonus_floor, 0.0)
        later = self._soft_value(target_next, window.mask(1))
        fit = Scalar(options.loss).fit(
            pick(q_now, window.action), window.reward + bonus, window.discount, later
        )
        return Loss(fit.loss, fit.error, {"bonus": bonus}), q_now[..., 0]

    def rate(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.head(features, noise)[..., 0]
        if not self.options.sample_actions:
            return values, values
        gumbel = -tf.math.log(-tf.math.log(tf.maximum(noise.uniform(values.shape[-1]), 1e-20)))
        return values, values + self.options.temperature * exploration.enabled[:, None] * gumbel

    def _soft_value(self, outputs: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """`[N, 1]`: temperature times the log-sum-exp over legal actions."""
        temperature, values = self.options.temperature, mask_values(outputs[..., 0], mask)
        best = tf.reduce_max(values, axis=-1, keepdims=True)
        shares = tf.exp((values - best) / temperature)
        return best + temperature * tf.math.log(tf.reduce_sum(shares, axis=-1, keepdims=True))
