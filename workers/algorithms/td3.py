"""TD3 (Fujimoto, van Hoof and Meger, 2018)."""

import tensorflow as tf

from replayforge.api_schema.agents.td3 import Td3Options
from replayforge.plugins.algorithm import Batch, Choice, Loss, Step
from replayforge.workers.algorithms.actor_critic import ActorCritic
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.networks.critics import lowest
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.ops.losses import td_target


class Td3(ActorCritic):
    options: Td3Options

    def __init__(self, options: Td3Options, agent: Agent) -> None:
        super().__init__(options, agent, width=1)
        self.target_policy = Mlp(self.network, self.action_size)
        self.add_network("policy", self.policy, self.target_policy)

    def critic_loss(self, batch: Batch) -> Loss:
        options, s_t, clip = (
            self.options,
            batch.next_target_features,
            self.options.target_noise_clip,
        )
        smoothing = options.target_noise * batch.noise.normal(self.action_size)
        a_t = tf.tanh(self.target_policy(s_t, batch.noise)) + tf.clip_by_value(
            smoothing, -clip, clip
        )
        q_t = lowest(self.target_critics(s_t, tf.clip_by_value(a_t, -1.0, 1.0)))
        q_tm1 = self.critics(batch.features, batch.action)
        return self.td_loss(q_tm1, td_target(batch.reward, batch.discount, q_t), options.loss)

    def policy_loss(self, batch: Batch) -> Loss:
        features = tf.stop_gradient(batch.features)
        return Loss(-self.critics.first(features, tf.tanh(self.policy(features, batch.noise))))

    def act(self, step: Step) -> Choice:
        exploration = self.options.exploration_noise * step.noise.normal(self.action_size)
        action = tf.tanh(self.policy(step.features, step.noise)) + exploration
        action = tf.clip_by_value(action, -1.0, 1.0)
        return Choice(action, state_value=lowest(self.critics(step.features, action)))
