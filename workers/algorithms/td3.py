"""TD3 (Fujimoto, van Hoof and Meger, 2018)."""

import tensorflow as tf

from replayforge.api_schema.agents.td3 import Td3Options
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.workers.algorithms.actor_critic import ActorCritic
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


class Td3(ActorCritic):
    options: Td3Options

    def __init__(self, options: Td3Options, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment, width=1)
        self.target_policy = Mlp(options.network.hidden, environment.actions.size)
        self.add_pair("policy", self.policy, self.target_policy)

    def critic_loss(self, window: Window, noise: Noise) -> Loss:
        options = self.options
        later = self.target_torso.unroll(window)(options.n_step)
        smoothing = options.target_noise * noise.normal(self.environment.actions.size)
        smoothing = tf.clip_by_value(
            smoothing, -options.target_noise_clip, options.target_noise_clip
        )
        action = tf.clip_by_value(tf.tanh(self.target_policy(later, noise)) + smoothing, -1.0, 1.0)
        target = window.bootstrapped(tf.minimum(*self.target_critics(later, action)))
        values = self.critics(self.torso.unroll(window)(0), window.action)
        return self.regress(values, target, options.loss)

    def policy_loss(self, window: Window, noise: Noise) -> Loss:
        features = tf.stop_gradient(self.torso.unroll(window)(0))
        return Loss(-self.critics.first(features, tf.tanh(self.policy(features, noise))))

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        jitter = self.options.exploration_noise * noise.normal(self.environment.actions.size)
        action = tf.clip_by_value(tf.tanh(self.policy(features, noise)) + jitter, -1.0, 1.0)
        return Choice(action, state_value=tf.minimum(*self.critics(features, action)))
