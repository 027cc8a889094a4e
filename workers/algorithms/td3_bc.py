"""TD3+BC (Fujimoto and Gu, 2021)."""

import tensorflow as tf

from replayforge.api_schema.agents.td3 import Td3BcOptions
from replayforge.plugins.algorithm import Batch, Loss
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.td3 import Td3

_VALUE_SIZE = "value_size"


class Td3Bc(Td3):
    options: Td3BcOptions

    def __init__(self, options: Td3BcOptions, agent: Agent) -> None:
        super().__init__(options, agent)
        self.value_size = self.add_running_size(_VALUE_SIZE, rate=1.0)

    def critic_loss(self, batch: Batch) -> Loss:
        loss = super().critic_loss(batch)
        size = tf.abs(self.agent.reward_scale.scaled(loss.metrics["value"]))
        return loss._replace(metrics={**loss.metrics, _VALUE_SIZE: size})

    def policy_loss(self, batch: Batch) -> Loss:
        features = tf.stop_gradient(batch.features)
        action = tf.tanh(self.policy(features, batch.noise))
        q = self.value_size.normalize(self.critics.first(features, action))
        cloning = tf.reduce_mean(tf.square(action - batch.action), axis=1)
        is_cloning = batch.window.counts.updates < self.options.cloning_updates
        return Loss(cloning - tf.where(is_cloning, 0.0, self.options.value_weight) * q)
