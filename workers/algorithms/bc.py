"""Behavioral cloning (Pomerleau, 1989)."""

import tensorflow as tf

from replayforge.api_schema.agents.offline import BcOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.workers.algorithms.base import Algorithm, Exploration, Loss, Objective
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import SquashedGaussian, greedy, mask_values
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


class BehavioralCloning(Algorithm):
    options: BcOptions

    def __init__(self, options: BcOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment)
        self._is_discrete = environment.actions.kind == "discrete"
        self._has_spread = options.loss == "likelihood" and not self._is_discrete
        self.torso = self.new_torso()
        self.policy = Mlp(options.network.hidden, (1 + self._has_spread) * environment.actions.size)
        self.networks["policy"] = Module(self.torso, self.policy)
        self.objectives = [Objective("loss", self.loss, ["policy"])]

    def loss(self, window: Window, noise: Noise) -> Loss:
        outputs, taken = self.policy(self.torso.unroll(window)(0), noise), window.action
        if self._is_discrete:
            logits = mask_values(outputs, window.mask())
            is_right = tf.equal(greedy(outputs, window.mask()), taken)
            return Loss(
                tf.nn.sparse_softmax_cross_entropy_with_logits(taken, logits),
                metrics={"accuracy": tf.cast(is_right, tf.float32)},
            )
        if self._has_spread:
            return Loss(-SquashedGaussian(outputs).log_density(taken))
        return Loss(tf.reduce_mean(tf.square(tf.tanh(outputs) - taken), axis=-1))

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        outputs = self.policy(features, noise)
        if self._is_discrete:
            return Choice(greedy(outputs, policy_input.mask))
        return Choice(tf.tanh(outputs[:, : self.environment.actions.size]))
