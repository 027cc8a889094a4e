"""Deep Q-learning (Mnih et al., 2015). C51, QR-DQN, Rainbow, Ape-X and R2D2 are its presets."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from replayforge.api_schema.agents.q_learning import QOptions
from replayforge.plugins.algorithm import Batch, Loss, Step
from replayforge.protocol.messages import EventReport
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.q_base import QLearningBase
from replayforge.workers.ops.actions import batched_index, greedy
from replayforge.workers.ops.values import (
    RescaledScalar,
    Scalar,
    ValueRepresentation,
    distributional,
)


class Dqn(QLearningBase):
    options: QOptions

    def __init__(self, options: QOptions, agent: Agent) -> None:
        self.representation: ValueRepresentation
        if options.distribution:
            self.representation = distributional(options.distribution, options.reward_scale)
        else:
            self.representation = (RescaledScalar if options.value_rescaling else Scalar)(
                options.loss
            )
        super().__init__(options, agent, self.representation.width)

    def td_loss(self, batch: Batch, embedding: tf.Tensor) -> Loss:
        noise, representation = batch.noise, self.representation
        q_tm1 = self.head.readout(embedding, noise)  # [N, A, width]
        q_t = self.target_head(batch.next_target_features, noise)
        q_t_selector = self.head(batch.next_features, noise) if self.options.double else q_t
        qa_t = batched_index(q_t, greedy(representation.mean(q_t_selector), batch.next_mask))
        td = representation.td_loss(
            batched_index(q_tm1, batch.action), batch.reward, batch.discount, qa_t
        )
        return Loss(td.loss, td.error, td.metrics, values=representation.mean(q_tm1))

    def action_scores(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.representation.mean(self.head(step.features, step.noise))
        return values, values

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        return self.representation.warnings(metrics)
