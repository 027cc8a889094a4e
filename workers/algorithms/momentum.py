"""Momentum DQN (Vieillard, Scherrer, Pietquin and Geist, 2020)."""

from typing import Any

import tensorflow as tf

from replayforge.api_schema.agents.momentum import MomentumOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.algorithms.q_base import Passes, QLearner
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import greedy, pick
from replayforge.workers.ops.losses import regression_loss
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


class Momentum(QLearner):
    """H, the running average of past Q functions, acts. It reads Q's torso, which Q trains."""

    options: MomentumOptions

    def __init__(self, options: MomentumOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment, width=1)
        self.average, self.target_average = self.new_head(1), self.new_head(1)
        self.add_pair("h", self.average, self.target_average)

    def td_loss(self, window: Window, passes: Passes, noise: Noise) -> tuple[Loss, tf.Tensor]:
        n, action = self.options.n_step, window.action
        best = greedy(self.target_average(passes.target(n), noise)[..., 0], window.mask(n))
        later = pick(self.target_head(passes.target(n), noise), best)[:, 0]
        q_target = window.bootstrapped(later)
        beta = tf.cast(self._beta(window.clock.env_steps), tf.float32)
        old_average = pick(self.target_average(passes.target(0), noise), action)[:, 0]
        h_target = beta * old_average + (1 - beta) * q_target

        q_now = self.head.read(passes.embedding, noise)
        h_now = self.average(tf.stop_gradient(passes.online(0)), noise)
        q_error = tf.stop_gradient(q_target) - pick(q_now, action)[:, 0]
        h_error = tf.stop_gradient(h_target) - pick(h_now, action)[:, 0]
        q_loss, h_loss = (regression_loss(error, self.options.loss) for error in (q_error, h_error))
        return Loss(q_loss + h_loss, q_error, {"average_loss": h_loss}), q_now[..., 0]

    def rate(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> tuple[tf.Tensor, tf.Tensor]:
        values = self.average(features, noise)[..., 0]
        return values, values

    def gauges(self, env_steps: int) -> dict[str, float]:
        return super().gauges(env_steps) | {"beta": self._beta(env_steps)}

    def _beta(self, env_steps: Any) -> Any:
        if self.options.beta is not None:
            return self.options.beta
        stage = env_steps // self.options.stage_env_steps
        return stage / (stage + 1)
