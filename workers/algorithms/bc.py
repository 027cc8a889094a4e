"""Behavioral cloning (Pomerleau, 1989)."""

import tensorflow as tf

from replayforge.api_schema.agents.offline import BcOptions
from replayforge.plugins.algorithm import Batch, Choice, Loss, Objective, Step
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.built_in import BuiltIn
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.ops.choices import split_action
from replayforge.workers.ops.policy import PolicyDistribution


class BehavioralCloning(BuiltIn):
    options: BcOptions

    def __init__(self, options: BcOptions, agent: Agent) -> None:
        self._space = agent.environment.actions
        super().__init__(options, agent)
        self.policy = self.networks["policy"]

    def make_networks(self) -> dict[str, Mlp]:
        return {"policy": Mlp(self.network, self.options.policy_outputs(self._space))}

    def objectives(self) -> list[Objective]:
        return [Objective("loss", self.loss, trains=["policy"])]

    def loss(self, batch: Batch) -> Loss:
        pi = self._distribution(batch.features, batch.mask)
        indices, amounts = split_action(batch.action, self._space)
        losses, metrics = [], {}
        if pi.choices:
            losses.append(-pi.choices.log_prob(indices))
            mode = pi.choices.mode()
            is_right = tf.equal(mode, tf.reshape(indices, mode.shape))
            metrics["accuracy"] = tf.reduce_mean(tf.cast(is_right, tf.float32), axis=1)
        if pi.amounts and self.options.loss == "squared":
            losses.append(tf.reduce_mean(tf.square(pi.amounts.mode() - amounts), axis=1))
        elif pi.amounts:
            losses.append(-pi.amounts.log_prob(amounts))
        return Loss(tf.add_n(losses), metrics=metrics)

    def act(self, step: Step) -> Choice:
        return Choice(self._distribution(step.features, step.mask).mode())

    def _distribution(self, features: tf.Tensor, mask: tf.Tensor | None) -> PolicyDistribution:
        outputs = self.policy(features)
        if self.options.loss == "squared":  # the network gives no standard deviations
            outputs = tf.pad(outputs, [[0, 0], [0, self._space.amounts]])
        return PolicyDistribution(outputs, self._space, mask)
