"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018)."""

import math

import keras
import tensorflow as tf

from replayforge._api_schema.agents.sac import SacOptions
from replayforge._api_schema.environment import Environment
from replayforge._workers.algorithms.base import (
    Algorithm,
    Choice,
    Exploration,
    Loss,
    Objective,
    TargetLink,
)
from replayforge._workers.networks.heads import Mlp, TwinCritics
from replayforge._workers.networks.module import Module
from replayforge._workers.networks.torso import Moment
from replayforge._workers.ops.actions import squashed_gaussian
from replayforge._workers.ops.noise import Noise
from replayforge._workers.ops.values import Scalar
from replayforge._workers.ops.window import Window


class SoftActorCritic(Algorithm):
    """The policy and the critics share one torso, which only the critics train."""

    options: SacOptions

    def __init__(self, options: SacOptions, environment: Environment) -> None:
        super().__init__(options, environment)
        hidden = options.network.hidden
        self.returns = Scalar(options.loss)
        self.torso, self.critics = self.new_torso(), TwinCritics(hidden)
        self.target_torso, self.target_critics = self.new_torso(), TwinCritics(hidden)
        self.policy = Mlp(hidden, 2 * environment.actions.size)
        self.log_temperature = keras.Variable(math.log(options.temperature), dtype="float32")
        self.networks |= {
            "critics": Module(self.torso, self.critics),
            "target_critics": Module(self.target_torso, self.target_critics),
            "policy": self.policy,
            "temperature": Module(self.log_temperature),
        }
        learnt = ["policy", "temperature"] if options.learn_temperature else ["policy"]
        self.objectives = [
            Objective("loss", self.critic_loss, trains=["critics"]),
            Objective("policy_loss", self.policy_loss, trains=learnt),
        ]
        self.targets = [TargetLink("critics", "target_critics", options.tau)]

    def critic_loss(self, window: Window, noise: Noise) -> Loss:
        n, temperature = self.options.n_step, tf.exp(self.log_temperature)
        features = self.torso.unroll(window)
        action, log_density = self._sample(features(n), noise)
        twins = self.target_critics(self.target_torso.unroll(window)(n), action, noise)
        soft_later = tf.minimum(*twins) - temperature * log_density[:, None]

        reward = window.reward
        for ahead in range(1, n):  # the steps in between earn their entropy bonus too
            bonus = -temperature * self._sample(features(ahead), noise)[1]
            reward += tf.where(window.acts(ahead), self.options.gamma**ahead * bonus, 0.0)

        q_taken = self.critics(features(0), window.action, noise)
        first, second = (self.returns.fit(q, reward, window.discount, soft_later) for q in q_taken)
        return Loss(
            first.loss + second.loss,
            errors=(tf.abs(first.error) + tf.abs(second.error)) / 2,
            metrics={"value": tf.minimum(*q_taken)[:, 0] / self.options.reward_scale},
        )

    def policy_loss(self, window: Window, noise: Noise) -> Loss:
        features = tf.stop_gradient(self.torso.unroll(window)(0))
        action, log_density = self._sample(features, noise)
        temperature = tf.stop_gradient(tf.exp(self.log_temperature))
        loss = temperature * log_density - tf.minimum(*self.critics(features, action, noise))[:, 0]
        if self.options.target_entropy is not None:
            surplus = tf.stop_gradient(-log_density - self.options.target_entropy)
            # Only its gradient is wanted; this leaves the reported loss as the policy's own.
            loss += (self.log_temperature - tf.stop_gradient(self.log_temperature)) * surplus
        metrics = {"entropy": -log_density, "temperature": tf.fill([window.size], temperature)}
        return Loss(loss, metrics=metrics)

    def choose(
        self, features: tf.Tensor, moment: Moment, exploration: Exploration, noise: Noise
    ) -> Choice:
        action, _ = self._sample(features, noise)
        return Choice(action, state_value=tf.minimum(*self.critics(features, action, noise))[:, 0])

    def _sample(self, features: tf.Tensor, noise: Noise) -> tuple[tf.Tensor, tf.Tensor]:
        return squashed_gaussian(self.policy(features, noise), noise)
