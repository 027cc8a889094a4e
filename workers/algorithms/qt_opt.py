"""QT-Opt (Kalashnikov et al., 2018)."""

import numpy as np
import tensorflow as tf

from replayforge.api_schema.agents.qt_opt import QtOptOptions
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
from replayforge.workers.networks.heads import Critic
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.torso import PolicyInput, Torso
from replayforge.workers.ops.losses import regression_loss
from replayforge.workers.ops.noise import Noise, even_normals
from replayforge.workers.ops.search import cross_entropy_search
from replayforge.workers.ops.window import Window


class QNetwork(Module):
    def __init__(self, torso: Torso, critic: Critic) -> None:
        super().__init__(torso, critic)
        self.torso, self.critic = torso, critic


class QtOpt(Algorithm):
    """The target network acts and picks a target's action. Two older copies of it value that."""

    options: QtOptOptions

    def __init__(self, options: QtOptOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment)
        self.q, self.target, self.lagged, self.twice_lagged = (
            QNetwork(self.new_torso(), Critic(options.network.hidden)) for _ in range(4)
        )
        self.torso = self.target.torso
        self._auxiliary = AuxiliaryLosses(options.auxiliary)
        self.networks |= {
            "q": self.q,
            "target_q": self.target,
            "lagged_q": self.lagged,
            "twice_lagged_q": self.twice_lagged,
            "auxiliary": self._auxiliary,
        }
        trained = ["q", "auxiliary"] if options.auxiliary else ["q"]
        self.objectives = [Objective("loss", self.loss, trained)]
        self.targets = [
            TargetLink("q", "target_q", options.tau),
            # In the other order the two copies would be equal.
            TargetLink("lagged_q", "twice_lagged_q", 1.0, options.lag_updates),
            TargetLink("target_q", "lagged_q", 1.0, options.lag_updates),
        ]

    def loss(self, window: Window, noise: Noise) -> Loss:
        options, n, size = self.options, self.options.n_step, self.environment.actions.size
        rounds, samples = options.search.rounds, options.search.samples
        draws = tf.reshape(noise.normal(rounds * samples * size), [-1, rounds, samples, size])
        best, _ = self._search(self.torso.unroll(window)(n), draws)
        later = [
            q.critic(q.torso.unroll(window)(n), best) for q in (self.lagged, self.twice_lagged)
        ]
        embedding = self.q.critic.embed(self.q.torso.unroll(window)(0), window.action)
        value = self.q.critic.read(embedding)
        error = tf.stop_gradient(window.bootstrapped(tf.minimum(*later))) - value
        metrics = {"value": value / options.reward_scale}
        loss = Loss(regression_loss(error, options.loss), error, metrics)
        return self._auxiliary.add_to(loss, window, self.torso, embedding, value[:, None])

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        search, size = self.options.search, self.environment.actions.size
        # Fixed draws, so that a served policy gives one answer to one question.
        rounds = [even_normals(search.samples, size, seed) for seed in range(search.rounds)]
        best, value = self._search(features, tf.stack(rounds)[None])
        at_random = noise.uniform(1) < self.options.epsilon * exploration.enabled[:, None]
        return Choice(tf.where(at_random, 2 * noise.uniform(size) - 1, best), state_value=value)

    def epsilon(self, env_steps: int, updates: int, ranks: np.ndarray) -> float:
        return self.options.epsilon

    def _search(self, features: tf.Tensor, draws: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        middle = tf.zeros([tf.shape(features)[0], self.environment.actions.size])
        return cross_entropy_search(
            lambda actions: self.target.critic(features, actions),
            middle,
            draws,
            self.options.search.elites,
        )
