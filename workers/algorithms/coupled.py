"""Double Q-learning over several choices, whose joint reward need not be a sum of their own."""

import tensorflow as tf

from replayforge.api_schema.agents.coupled import CoupledOptions
from replayforge.plugins.algorithm import Batch, Loss, Step
from replayforge.workers.algorithms.q_base import QLearningBase
from replayforge.workers.networks.coupled import CoupledHead
from replayforge.workers.ops.losses import regression_loss, td_target


class CoupledDqn(QLearningBase):
    options: CoupledOptions
    head: CoupledHead  # type: ignore[assignment]
    target_head: CoupledHead  # type: ignore[assignment]

    def make_networks(self) -> dict[str, CoupledHead]:  # type: ignore[override]
        reward, future = self.new_head(), self.new_head()
        return {"q": CoupledHead(reward, future, self.choices, self.options.couplings)}

    def td_loss(self, batch: Batch, embedding: tf.Tensor) -> Loss:
        options, noise = self.options, batch.noise
        # More starts cost several times as much here, and gain nothing.
        a_t = self.head(batch.next_features, noise).search(batch.next_mask, starts=1)
        qa_t = self.target_head(batch.next_target_features, noise).of(a_t)
        future_target = td_target(tf.zeros_like(batch.reward), batch.discount, qa_t)

        a_tm1 = tf.cast(self.choices.is_chosen(batch.action), tf.float32)
        reward, future = self.head.reward(embedding, noise), self.head.future(batch.features, noise)
        errors = [
            batch.reward - reward.of(a_tm1),
            tf.stop_gradient(future_target) - self.joint(future[..., None], batch.action)[:, 0],
        ]
        reward_loss, future_loss = (regression_loss(error, options.loss) for error in errors)
        return Loss(
            reward_loss + future_loss,
            errors=sum(errors),
            metrics={"reward_loss": reward_loss},
            values=reward.plus(future).beside(a_tm1),
        )

    def action_scores(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.head(step.features, step.noise)
        action = values.search(step.mask, self.options.search_starts)
        return values.beside(action), action
