"""Soft actor-critic (Haarnoja et al., 2018). DrQ (Kostrikov et al., 2020) is a preset of it."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from replayforge.api_schema.agents.sac import SoftOptions
from replayforge.plugins.algorithm import Batch, Choice, Loss, Noise, Objective, Step
from replayforge.workers.algorithms.actor_critic import ActorCritic
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.networks.heads import TwinCritics
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.augmentation import random_shift
from replayforge.workers.ops.losses import gradient_only, td_target
from replayforge.workers.ops.noise import normal_quantiles


class SoftActorCritic(ActorCritic):
    options: SoftOptions

    def __init__(self, options: SoftOptions, agent: Agent) -> None:
        super().__init__(options, agent)
        self.log_temperature = keras.Variable(math.log(options.temperature), dtype="float32")
        if options.learn_temperature:
            self.add_network("temperature", Module(self.log_temperature))
            self.trained_with_policy.append("temperature")
        if options.entropy_free_critics:
            self.entropy_free_critics = TwinCritics(self.hidden)
            self.target_entropy_free_critics = TwinCritics(self.hidden)
            self.add_network(
                "plain_critics", self.entropy_free_critics, self.target_entropy_free_critics
            )

    def objectives(self) -> list[Objective]:
        objectives = super().objectives()
        if self.options.entropy_free_critics:
            objectives.append(Objective("plain_loss", self.entropy_free_loss, ["plain_critics"]))
        return objectives

    def critic_loss(self, batch: Batch) -> Loss:
        shift = self.options.shift
        target_copies, copies = (shift.target_copies, shift.critic_copies) if shift else (1, 1)
        targets = list(map(self._soft_target, [self._augment(batch) for _ in range(target_copies)]))
        features = [self._augment(batch).features for _ in range(copies)]
        return self.critic_loss_against(sum(targets) / len(targets), features, batch)

    def critic_loss_against(
        self, target: tf.Tensor, features: Sequence[tf.Tensor], batch: Batch
    ) -> Loss:
        """`features` has one tensor for each augmented copy of the batch."""
        q_tm1 = [q for copy in features for q in self.critics(copy, batch.action)]
        return self.td_loss(q_tm1, target, self.options.loss)

    def policy_loss(self, batch: Batch) -> Loss:
        options = self.options
        features = tf.stop_gradient(self._augment(batch).features)
        pi = self.distribution(features, batch.noise)
        action, log_prob = pi.sample(batch.noise)
        temperature = tf.stop_gradient(tf.exp(self.log_temperature))
        loss = temperature * log_prob - self.policy_objective(features, pi, action, batch)
        if options.target_entropy is not None:
            excess_entropy = tf.stop_gradient(-log_prob - options.target_entropy)
            is_log = options.temperature_loss == "log"
            factor = self.log_temperature.value if is_log else tf.exp(self.log_temperature)
            loss += gradient_only(factor * excess_entropy)
        metrics = {"entropy": -log_prob, "temperature": tf.fill(loss.shape, temperature)}
        return Loss(loss, metrics=metrics)

    def policy_objective(
        self, features: tf.Tensor, pi: SquashedGaussian, action: tf.Tensor, batch: Batch
    ) -> tf.Tensor:
        """What the policy maximises beside its entropy, given an action that it sampled."""
        return tf.minimum(*self.critics(features, action))

    def entropy_free_loss(self, batch: Batch) -> Loss:
        """Trains the plain critics, which value the policy without its entropy bonus."""
        a_t, _ = self.distribution(batch.next_features, batch.noise).sample(batch.noise)
        q_t = tf.minimum(*self.target_entropy_free_critics(batch.next_target_features, a_t))
        q_tm1 = self.entropy_free_critics(tf.stop_gradient(batch.features), batch.action)
        loss = self.td_loss(q_tm1, td_target(batch.reward, batch.discount, q_t), self.options.loss)
        return Loss(loss.steps, metrics={"plain_value": loss.metrics["value"]})

    def act(self, step: Step) -> Choice:
        pi = self.distribution(step.features, step.noise)
        action, _ = pi.sample(step.noise)
        if not (plain := self.options.entropy_free_critics):
            return Choice(action, state_value=tf.minimum(*self.critics(step.features, action)))
        actions, _ = pi.reparameterize(normal_quantiles(plain.samples, self.action_size)[None])
        values = tf.minimum(*self.entropy_free_critics(step.features, actions))  # [N, samples]
        return Choice(action, state_value=tf.reduce_mean(values, axis=1))

    def distribution(self, features: tf.Tensor, noise: Noise) -> SquashedGaussian:
        return SquashedGaussian(self.policy(features, noise))

    def _soft_target(self, batch: Batch) -> tf.Tensor:
        options, noise = self.options, batch.noise
        temperature = tf.exp(self.log_temperature) if options.entropy_in_target else 0.0
        a_t, log_prob = self.distribution(batch.next_features, noise).sample(noise)
        q_t = tf.minimum(*self.target_critics(batch.next_target_features, a_t))
        target = td_target(batch.reward, batch.discount, q_t - temperature * log_prob)
        for k in range(1, options.n_step):  # the steps in between earn their entropy bonus too
            bonus = -temperature * self.distribution(batch.features_at(k), noise).sample(noise)[1]
            target += tf.where(batch.window.valid(k), options.gamma**k * bonus, 0.0)
        return target

    def _augment(self, batch: Batch) -> Batch:
        if not (shift := self.options.shift):
            return batch
        window = random_shift(batch.window, self.agent.environment, shift.pixels, batch.noise)
        return self.agent.batch(window, batch.noise)
