"""Deep Q-learning (Mnih et al., 2015). C51, QR-DQN, Rainbow, Ape-X and R2D2 are its presets."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from replayforge.api_schema.agents.q_learning import QOptions
from replayforge.plugins.algorithm import Batch, Loss, Step
from replayforge.protocol.messages import EventReport
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.q_base import QLearner
from replayforge.workers.ops.actions import batched_index, greedy
from replayforge.workers.ops.values import (
    RescaledScalar,
    Scalar,
    ValueRepresentation,
    distributional,
)


class QLearning(QLearner):
    options: QOptions

    def __init__(self, options: QOptions, agent: Agent) -> None:
        self.returns: ValueRepresentation
        if options.distribution:
            self.returns = distributional(options.distribution, options.reward_scale)
        else:
            self.returns = (RescaledScalar if options.value_rescaling else Scalar)(options.loss)
        super().__init__(options, agent, self.returns.width)

    def td_loss(self, batch: Batch, embedding: tf.Tensor) -> Loss:
        noise, returns = batch.noise, self.returns
        q_tm1 = self.head.readout(embedding, noise)  # [N, A, width]
        q_t = self.target_head(batch.next_target_features, noise)
        q_t_selector = self.head(batch.next_features, noise) if self.options.double else q_t
        qa_t = batched_index(q_t, greedy(returns.mean(q_t_selector), batch.next_mask))
        td = returns.td_loss(batched_index(q_tm1, batch.action), batch.reward, batch.discount, qa_t)
        return Loss(td.loss, td.error, td.metrics, values=returns.mean(q_tm1))

    def action_scores(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.returns.mean(self.head(step.features, step.noise))
        return values, values

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        return self.returns.warnings(metrics)
