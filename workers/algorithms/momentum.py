"""Momentum DQN (Vieillard, Scherrer, Pietquin and Geist, 2020)."""

from typing import Any

import tensorflow as tf

from replayforge.api_schema.agents.momentum import MomentumOptions
from replayforge.plugins.algorithm import Batch, Loss, Step
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.q_base import QLearningBase
from replayforge.workers.ops.actions import batched_index, greedy
from replayforge.workers.ops.losses import regression_loss, td_target


class Momentum(QLearningBase):
    """Acts by H, a running average of past Q functions. H reads the torso, which only Q trains."""

    options: MomentumOptions

    def __init__(self, options: MomentumOptions, agent: Agent) -> None:
        super().__init__(options, agent)
        self.h, self.target_h = self.new_head(), self.new_head()
        self.add_network("h", self.h, self.target_h)

    def td_loss(self, batch: Batch, embedding: tf.Tensor) -> Loss:
        a_tm1, noise = batch.action, batch.noise
        a_t = greedy(self.target_h(batch.next_target_features, noise)[..., 0], batch.next_mask)
        qa_t = batched_index(self.target_head(batch.next_target_features, noise), a_t)[:, 0]
        q_target = td_target(batch.reward, batch.discount, qa_t)
        beta = tf.cast(self._beta(batch.window.counts.env_steps), tf.float32)
        old_h = batched_index(self.target_h(batch.target_features_at(0), noise), a_tm1)[:, 0]
        h_target = beta * old_h + (1 - beta) * q_target

        q_tm1 = self.head.readout(embedding, noise)
        h_tm1 = self.h(tf.stop_gradient(batch.features), noise)
        q_error = tf.stop_gradient(q_target) - batched_index(q_tm1, a_tm1)[:, 0]
        h_error = tf.stop_gradient(h_target) - batched_index(h_tm1, a_tm1)[:, 0]
        q_loss, h_loss = (regression_loss(error, self.options.loss) for error in (q_error, h_error))
        return Loss(q_loss + h_loss, q_error, {"average_loss": h_loss}, values=q_tm1[..., 0])

    def action_scores(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.h(step.features, step.noise)[..., 0]
        return values, values

    def gauges(self, env_steps: int) -> dict[str, float]:
        return {"beta": self._beta(env_steps)}

    def _beta(self, env_steps: Any) -> Any:
        if self.options.beta is not None:
            return self.options.beta
        stage = env_steps // self.options.stage_env_steps
        return stage / (stage + 1)
