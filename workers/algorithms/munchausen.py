"""Munchausen DQN (Vieillard, Pietquin and Geist, 2020)."""

import tensorflow as tf

from replayforge.api_schema.agents.munchausen import MunchausenOptions
from replayforge.plugins.algorithm import Batch, Loss, Step
from replayforge.workers.algorithms.q_base import QLearningBase
from replayforge.workers.ops.actions import batched_index, mask_values
from replayforge.workers.ops.values import Scalar


class Munchausen(QLearningBase):
    options: MunchausenOptions

    def td_loss(self, batch: Batch, embedding: tf.Tensor) -> Loss:
        options, noise = self.options, batch.noise
        q_tm1 = self.head.readout(embedding, noise)  # [N, A, 1]
        target_q_tm1 = self.target_head(batch.target_features_at(0), noise)
        q_t = self.target_head(batch.next_target_features, noise)
        # The bonus is the temperature times the target's log-policy. Terminal steps earn it too.
        log_pi = batched_index(target_q_tm1, batch.action) - self._soft_value(
            target_q_tm1, batch.mask
        )
        bonus = options.alpha * tf.clip_by_value(log_pi[:, 0], options.bonus_floor, 0.0)
        v_t = self._soft_value(q_t, batch.next_mask)
        td = Scalar(options.loss).td_loss(
            batched_index(q_tm1, batch.action), batch.reward + bonus, batch.discount, v_t
        )
        return Loss(td.loss, td.error, {"bonus": bonus}, values=q_tm1[..., 0])

    def action_scores(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.head(step.features, step.noise)[..., 0]
        if not self.options.sample_actions:
            return values, values
        uniform = tf.maximum(step.noise.uniform(self.action_size), 1e-20)
        gumbel = -tf.math.log(-tf.math.log(uniform))  # the argmax then samples the softmax
        temperature = tf.where(step.is_exploring, self.options.temperature, 0.0)
        return values, values + temperature[:, None] * gumbel

    def _soft_value(self, q: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """`[N, 1]`: the temperature times the log-sum-exp over legal actions."""
        temperature, values = self.options.temperature, mask_values(q[..., 0], mask)
        best = tf.reduce_max(values, axis=-1, keepdims=True)
        weights = tf.exp((values - best) / temperature)
        return best + temperature * tf.math.log(tf.reduce_sum(weights, axis=-1, keepdims=True))
