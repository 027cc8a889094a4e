"""Deep Q-learning (Mnih et al., 2015). C51, QR-DQN, Rainbow, Ape-X and R2D2 are its presets."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from replayforge.api_schema.agents.q_learning import QOptions
from replayforge.plugins.algorithm import Batch, Loss, Step
from replayforge.protocol.messages import EventReport
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.distributional import distributional
from replayforge.workers.algorithms.q_base import QLearningBase
from replayforge.workers.ops.values import RescaledScalar, Scalar, ValueRepresentation


class Dqn(QLearningBase):
    """With several choices this is decoupled Q-learning (Seyde et al., 2023): the head has outputs
    for each option of each choice, so each choice finds its best option alone."""

    options: QOptions

    def __init__(self, options: QOptions, agent: Agent) -> None:
        self.representation: ValueRepresentation
        if options.distribution:
            self.representation = distributional(
                options.distribution, agent, "q", options.tau, options.target_every_updates
            )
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
        a_t = self.choices.greedy(self._values(q_t_selector, batch.next_mask), batch.next_mask)
        td = representation.td_loss(
            self.joint(q_tm1, batch.action), batch.reward, batch.discount, self.joint(q_t, a_t)
        )
        return Loss(td.loss, td.error, td.metrics, values=self._values_beside(q_tm1, batch.action))

    def action_scores(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        values = self._values(self.head(step.features, step.noise), step.mask)
        return values, values

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        return self.representation.warnings(metrics)

    def _values(self, outputs: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """`[N, A]`: the Q value of each option, when the other choices are greedy."""
        greedy = self.choices.greedy(self.representation.mean(outputs), mask)
        return self._values_beside(outputs, greedy)

    def _values_beside(self, outputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """`[N, A]`: the Q value of `action` with each option in place of its choice's."""
        choices = self.choices
        if choices.count > 1:
            chosen = choices.sum(tf.where(choices.is_chosen(action)[..., None], outputs, 0.0))
            change = (outputs - choices.spread(chosen)) / choices.count
            outputs = tf.reduce_mean(chosen, axis=1, keepdims=True) + change
        return self.representation.mean(outputs)
