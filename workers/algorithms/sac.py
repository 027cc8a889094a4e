"""Soft actor-critic (Haarnoja et al., 2018). DrQ (Kostrikov et al., 2020) is a preset of it."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from replayforge.api_schema.agents.sac import SoftOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.workers.algorithms.actor_critic import ActorCritic
from replayforge.workers.algorithms.base import Exploration, Loss, Objective
from replayforge.workers.networks.heads import TwinCritics
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.torso import Features, PolicyInput
from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.images import shifted
from replayforge.workers.ops.losses import gradient_only
from replayforge.workers.ops.noise import Noise, even_normals
from replayforge.workers.ops.window import Window


class SoftActorCritic(ActorCritic):
    options: SoftOptions

    def __init__(self, options: SoftOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment, width=2)
        self.log_temperature = keras.Variable(math.log(options.temperature), dtype="float32")
        if options.learn_temperature:
            self.networks["temperature"] = Module(self.log_temperature)
            self.trained_with_policy.append("temperature")
        if options.entropy_free_critics:
            self.plain_critics = TwinCritics(options.network.hidden)
            self.target_plain_critics = TwinCritics(options.network.hidden)
            self.add_pair("plain_critics", self.plain_critics, self.target_plain_critics)
            self.objectives.append(Objective("plain_loss", self.plain_loss, ["plain_critics"]))

    def critic_loss(self, window: Window, noise: Noise) -> Loss:
        if shift := self.options.shift:
            views = [self._view(window, noise) for _ in range(shift.target_copies)]
            targets = [self._target(view, self.torso.unroll(view), noise) for view in views]
            views = [self._view(window, noise) for _ in range(shift.critic_copies)]
            copies = [self.torso.unroll(view)(0) for view in views]
        else:
            features = self.torso.unroll(window)
            targets, copies = [self._target(window, features, noise)], [features(0)]
        return self.fit_critics(copies, window, sum(targets) / len(targets), noise)

    def fit_critics(
        self, copies: Sequence[tf.Tensor], window: Window, target: tf.Tensor, noise: Noise
    ) -> Loss:
        """`copies` are the features of the trained steps, under each shift."""
        values = [value for features in copies for value in self.critics(features, window.action)]
        return self.regress(values, target, self.options.loss)

    def policy_loss(self, window: Window, noise: Noise) -> Loss:
        options = self.options
        features = tf.stop_gradient(self.torso.unroll(self._view(window, noise))(0))
        policy = self.distribution(features, noise)
        action, log_density = policy.sample(noise)
        temperature = tf.stop_gradient(tf.exp(self.log_temperature))
        loss = temperature * log_density - self.merit(features, policy, action, window)
        if options.target_entropy is not None:
            surplus = tf.stop_gradient(-log_density - options.target_entropy)
            is_log = options.temperature_loss == "log"
            factor = self.log_temperature.value if is_log else tf.exp(self.log_temperature)
            loss += gradient_only(factor * surplus)
        metrics = {"entropy": -log_density, "temperature": tf.fill([window.size], temperature)}
        return Loss(loss, metrics=metrics)

    def merit(
        self, features: tf.Tensor, policy: SquashedGaussian, action: tf.Tensor, window: Window
    ) -> tf.Tensor:
        """What the policy maximises beside its entropy, given an action that it drew."""
        return tf.minimum(*self.critics(features, action))

    def plain_loss(self, window: Window, noise: Noise) -> Loss:
        n, features = self.options.n_step, self.torso.unroll(window)
        action, _ = self.distribution(features(n), noise).sample(noise)
        later = self.target_plain_critics(self.target_torso.unroll(window)(n), action)
        values = self.plain_critics(tf.stop_gradient(features(0)), window.action)
        loss = self.regress(values, window.bootstrapped(tf.minimum(*later)), self.options.loss)
        return Loss(loss.steps, metrics={"plain_value": loss.metrics["value"]})

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        policy = self.distribution(features, noise)
        action, _ = policy.sample(noise)
        if not (plain := self.options.entropy_free_critics):
            return Choice(action, state_value=tf.minimum(*self.critics(features, action)))
        actions, _ = policy.at(even_normals(plain.samples, self.environment.actions.size)[None])
        values = tf.minimum(*self.plain_critics(features, actions))  # [B, samples]
        return Choice(action, state_value=tf.reduce_mean(values, axis=1))

    def distribution(self, features: tf.Tensor, noise: Noise) -> SquashedGaussian:
        return SquashedGaussian(self.policy(features, noise))

    def _target(self, window: Window, features: Features, noise: Noise) -> tf.Tensor:
        options, n = self.options, self.options.n_step
        temperature = tf.exp(self.log_temperature) if options.entropy_in_target else 0.0
        action, log_density = self.distribution(features(n), noise).sample(noise)
        later = tf.minimum(*self.target_critics(self.target_torso.unroll(window)(n), action))
        target = window.bootstrapped(later - temperature * log_density)
        for ahead in range(1, n):  # the steps in between earn their entropy bonus too
            bonus = -temperature * self.distribution(features(ahead), noise).sample(noise)[1]
            target += tf.where(window.acts(ahead), options.gamma**ahead * bonus, 0.0)
        return target

    def _view(self, window: Window, noise: Noise) -> Window:
        shift = self.options.shift
        return shifted(window, self.environment, shift.pixels, noise) if shift else window
