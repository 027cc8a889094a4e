"""What every learner of discrete action values shares: networks, epsilon, auxiliary losses."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from replayforge.api_schema.agents.q_base import EpsilonLadder, QLearnerOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.workers.algorithms.auxiliary import AuxiliaryLosses
from replayforge.workers.algorithms.base import (
    Algorithm,
    Exploration,
    Loss,
    Objective,
    TargetLink,
)
from replayforge.workers.networks.heads import ActionValueHead
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.torso import Features, PolicyInput
from replayforge.workers.ops.actions import epsilon_greedy, mask_values, pick
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


class Passes(NamedTuple):
    """The torsos, each unrolled once over a window."""

    online: Features
    target: Features
    embedding: tf.Tensor  # [N, F]: the online head's last hidden layer at the trained steps


class QLearner(Algorithm):
    """A subclass gives the TD loss, and says how much it wants each action."""

    options: QLearnerOptions

    def __init__(self, options: QLearnerOptions, environment: EnvironmentSpec, width: int) -> None:
        super().__init__(options, environment)
        self.targets: list[TargetLink] = []
        self._trained: list[str] = []
        self.torso, self.head = self.new_torso(), self.new_head(width)
        self.target_torso, self.target_head = self.new_torso(), self.new_head(width)
        self.add_pair(
            "q", Module(self.torso, self.head), Module(self.target_torso, self.target_head)
        )
        self._auxiliary = AuxiliaryLosses(options.auxiliary)
        if options.auxiliary:
            self.networks["auxiliary"] = self._auxiliary
            self._trained.append("auxiliary")
        self.objectives = [Objective("loss", self.loss, self._trained)]

    @abstractmethod
    def td_loss(self, window: Window, passes: Passes, noise: Noise) -> tuple[Loss, tf.Tensor]:
        """The loss, and the online `[N, A]` values at the trained steps."""

    @abstractmethod
    def rate(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """`[B, A]` values, and `[B, A]` preferences, of which the highest legal one is taken."""

    def new_head(self, width: int) -> ActionValueHead:
        options, actions = self.options, self.environment.actions.size
        sigma = options.noisy_sigma if options.noisy else None
        return ActionValueHead(options.network.hidden, actions, width, options.dueling, sigma)

    def add_pair(self, name: str, online: Module, target: Module) -> None:
        """A network that the loss trains, and its target. All targets move together."""
        options = self.options
        self.networks |= {name: online, f"target_{name}": target}
        self._trained.append(name)
        self.targets.append(
            TargetLink(name, f"target_{name}", options.tau, options.target_every_updates)
        )

    def loss(self, window: Window, noise: Noise) -> Loss:
        online = self.torso.unroll(window)
        passes = Passes(online, self.target_torso.unroll(window), self.head.embed(online(0), noise))
        loss, values = self.td_loss(window, passes, noise)
        taken = pick(values[..., None], window.action)[:, 0] / self.options.reward_scale
        loss = loss._replace(metrics={"value": taken, **loss.metrics})
        return self._auxiliary.add_to(loss, window, self.torso, passes.embedding, values)

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        values, preferences = self.rate(features, policy_input, exploration, noise)
        if isinstance(setting := self.options.exploration, EpsilonLadder):
            epsilon = tf.pow(setting.base, 1 + setting.exponent * exploration.rank)
        else:
            epsilon = setting.at(exploration.env_steps, tf.minimum)
        action = epsilon_greedy(
            preferences, policy_input.mask, exploration.enabled * epsilon, noise
        )
        return Choice(
            action, values, tf.reduce_max(mask_values(values, policy_input.mask), axis=-1)
        )

    def epsilon(self, env_steps: int, updates: int, ranks: np.ndarray) -> float:
        if isinstance(setting := self.options.exploration, EpsilonLadder):
            return float(np.mean(setting.base ** (1 + setting.exponent * ranks)))
        return setting.at(env_steps)
