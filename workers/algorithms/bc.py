"""Behavioral cloning (Pomerleau, 1989)."""

import tensorflow as tf

from replayforge.api_schema.agents.offline import BcOptions
from replayforge.plugins.algorithm import Batch, Choice, Loss, Objective, Step
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.built_in import BuiltIn
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.ops.actions import SquashedGaussian, greedy, mask_values


class BehavioralCloning(BuiltIn):
    options: BcOptions

    def __init__(self, options: BcOptions, agent: Agent) -> None:
        self._is_discrete = agent.environment.actions.kind == "discrete"
        self._is_gaussian = options.loss == "likelihood" and not self._is_discrete
        super().__init__(options, agent)
        self.policy = self.networks["policy"]

    def make_networks(self) -> dict[str, Mlp]:
        return {"policy": Mlp(self.hidden, (2 if self._is_gaussian else 1) * self.action_size)}

    def objectives(self) -> list[Objective]:
        return [Objective("loss", self.loss, trains=["policy"])]

    def loss(self, batch: Batch) -> Loss:
        outputs = self.policy(batch.features, batch.noise)
        if self._is_discrete:
            logits = mask_values(outputs, batch.mask)
            is_right = tf.equal(greedy(outputs, batch.mask), batch.action)
            return Loss(
                tf.nn.sparse_softmax_cross_entropy_with_logits(batch.action, logits),
                metrics={"accuracy": tf.cast(is_right, tf.float32)},
            )
        if self._is_gaussian:
            return Loss(-SquashedGaussian(outputs).log_prob(batch.action))
        return Loss(tf.reduce_mean(tf.square(tf.tanh(outputs) - batch.action), axis=-1))

    def act(self, step: Step) -> Choice:
        outputs = self.policy(step.features, step.noise)
        if self._is_discrete:
            return Choice(greedy(outputs, step.mask))
        return Choice(tf.tanh(outputs[:, : self.action_size]))
