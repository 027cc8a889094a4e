"""Deep Q-learning (Mnih et al., 2015), and with every option on, Rainbow (Hessel et al., 2018)."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from replayforge._api_schema.agents.q_learning import QOptions
from replayforge._api_schema.environment import Environment
from replayforge._exchange.messages import Noted
from replayforge._workers.algorithms.base import (
    Algorithm,
    Choice,
    Exploration,
    Loss,
    Objective,
    TargetLink,
)
from replayforge._workers.networks.heads import ActionValueHead
from replayforge._workers.networks.module import Module
from replayforge._workers.networks.torso import Moment
from replayforge._workers.ops.actions import epsilon_greedy, greedy, mask_values, pick
from replayforge._workers.ops.noise import Noise
from replayforge._workers.ops.values import Categorical, Scalar, ValueRepresentation
from replayforge._workers.ops.window import Window


class QLearning(Algorithm):
    options: QOptions

    def __init__(self, options: QOptions, environment: Environment) -> None:
        super().__init__(options, environment)
        self.returns: ValueRepresentation = (
            Categorical(options.distribution, options.reward_scale)
            if options.distribution
            else Scalar(options.loss or "huber")
        )
        self.torso, self.head = self.new_torso(), self._new_head()
        self.target_torso, self.target_head = self.new_torso(), self._new_head()
        self.networks["q"] = Module(self.torso, self.head)
        self.networks["target_q"] = Module(self.target_torso, self.target_head)
        self.objectives = [Objective("loss", self.td_loss, trains=["q"])]
        self.targets = [TargetLink("q", "target_q", options.tau, options.target_every_updates)]

    def td_loss(self, window: Window, noise: Noise) -> Loss:
        n = self.options.n_step
        features = self.torso.unroll(window)
        q_later = self.target_head(self.target_torso.unroll(window)(n), noise)  # [N, A, width]
        chooser = self.head(features(n), noise) if self.options.double else q_later
        best_later = pick(q_later, greedy(self.returns.mean(chooser), window.mask(n)))
        q_taken = pick(self.head(features(0), noise), window.action)
        fit = self.returns.fit(q_taken, window.reward, window.discount, best_later)
        value = self.returns.mean(q_taken) / self.options.reward_scale
        return Loss(fit.loss, fit.error, {"value": value, **fit.metrics})

    def choose(
        self, features: tf.Tensor, moment: Moment, exploration: Exploration, noise: Noise
    ) -> Choice:
        values = self.returns.mean(self.head(features, noise))
        epsilon = exploration.enabled * self.options.epsilon.at(exploration.env_steps, tf.minimum)
        action = epsilon_greedy(values, moment.mask, epsilon, noise)
        return Choice(action, values, tf.reduce_max(mask_values(values, moment.mask), axis=-1))

    def gauges(self, env_steps: int) -> dict[str, float]:
        return {"epsilon": self.options.epsilon.at(env_steps)}

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[Noted]:
        return self.returns.warnings(metrics)

    def _new_head(self) -> ActionValueHead:
        options = self.options
        return ActionValueHead(
            options.network.hidden,
            self.environment.actions.size,
            self.returns.width,
            options.dueling,
            options.noisy_sigma if options.noisy else None,
        )
