"""Implicit Q-learning (Kostrikov, Nair and Levine, 2021)."""

import math

import numpy as np
import tensorflow as tf

from replayforge.api_schema.agents.iql import IqlOptions
from replayforge.plugins.algorithm import Batch, Choice, Loss, Step
from replayforge.workers.algorithms.actor_critic import ActorCritic
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.networks.critics import lowest
from replayforge.workers.networks.heads import ActionValueHead
from replayforge.workers.ops.choices import as_network_input, join_action, split_action
from replayforge.workers.ops.losses import expectile_loss, td_target
from replayforge.workers.ops.policy import Categoricals

_ADVANTAGE_SIZE, _ADVANTAGE_SIZE_RATE = "advantage_size", 0.01
# Amounts are cloned as a Gaussian with this deviation, which weighs them against the choices.
_AMOUNT_DEVIATION = 0.2


class ImplicitQLearning(ActorCritic):
    """The policy has a logit for each option, and one output for each amount, as TD3's has."""

    options: IqlOptions

    def __init__(self, options: IqlOptions, agent: Agent) -> None:
        super().__init__(options, agent, width=1)
        self.value = ActionValueHead(self.network, actions=1, width=1)
        self.add_network("value", self.value)
        self.trained_with_critics.append("value")
        if options.normalize_advantages:
            self.advantage_size = self.add_running_size(_ADVANTAGE_SIZE, _ADVANTAGE_SIZE_RATE)

    def critic_loss(self, batch: Batch) -> Loss:
        """Q fits the reward plus the next V, and V fits an upper expectile of the target Q."""
        batch = self.shifted_apart(batch, self.options.shift)
        q_tm1 = self.critics(batch.features, as_network_input(batch.action, self.space))
        target = td_target(batch.reward, batch.discount, self._state_value(batch.next_features))
        errors = tf.stop_gradient(target) - tf.stack(q_tm1)  # [critics, N]
        advantage = self._advantage(batch)
        losses = tf.reduce_sum(tf.square(errors), axis=0)
        losses += expectile_loss(advantage, self.options.expectile)
        metrics = {"value": self.in_reward_units(lowest(q_tm1))}
        if self.options.normalize_advantages:
            metrics[_ADVANTAGE_SIZE] = tf.abs(advantage)
        return Loss(losses, tf.reduce_mean(tf.abs(errors), axis=0), metrics)

    def policy_loss(self, batch: Batch) -> Loss:
        """Advantage-weighted regression to the logged actions."""
        options, batch = self.options, self.shifted(batch, self.options.shift)
        advantage = tf.stop_gradient(self._advantage(batch))
        if options.normalize_advantages:
            advantage = self.advantage_size.normalize(advantage)
        exponent = options.inverse_temperature * advantage
        weight = tf.exp(tf.minimum(exponent, math.log(options.max_weight)))
        logits, means = self._policy_outputs(tf.stop_gradient(batch.features))
        indices, amounts = split_action(batch.action, self.space)
        losses = []
        if self.space.choices:
            losses.append(-Categoricals(logits, self.agent.choices, batch.mask).log_prob(indices))
        if self.space.amounts:
            errors = (amounts - means) / _AMOUNT_DEVIATION
            losses.append(0.5 * tf.reduce_sum(tf.square(errors), axis=1))
        return Loss(weight * tf.add_n(losses))

    def act(self, step: Step) -> Choice:
        options, (logits, means) = self.options, self._policy_outputs(step.features)
        indices = amounts = None
        if self.space.choices:
            epsilon = options.epsilon * tf.cast(step.is_exploring, tf.float32)
            indices = self.agent.choices.epsilon_greedy(logits, step.mask, epsilon, step.noise)
        if self.space.amounts:
            exploration = options.exploration_noise * step.noise.normal(self.space.amounts)
            amounts = tf.clip_by_value(means + exploration, -1.0, 1.0)
        action = join_action(indices, amounts, self.space)
        return Choice(action, state_value=self._state_value(step.features))

    def epsilon(self, env_steps: int, updates: int, ranks: np.ndarray) -> float | None:
        return self.options.epsilon if self.space.choices else None

    def _advantage(self, batch: Batch) -> tf.Tensor:
        """The lowest target Q of the logged action, less V. Only V has a gradient."""
        a_tm1 = as_network_input(batch.action, self.space)
        q_tm1 = lowest(self.target_critics(batch.target_features_at(0), a_tm1))
        return tf.stop_gradient(q_tm1) - self._state_value(tf.stop_gradient(batch.features))

    def _state_value(self, features: tf.Tensor) -> tf.Tensor:
        return self.value(features)[:, 0, 0]

    def _policy_outputs(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The options' logits, and the amounts in [-1, 1]."""
        outputs, options = self.policy(features), self.space.mask_size
        return outputs[:, :options], tf.tanh(outputs[:, options:])
