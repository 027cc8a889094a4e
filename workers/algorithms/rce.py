"""Recursive classification of examples (Eysenbach, Levine and Salakhutdinov, 2021)."""

from collections.abc import Sequence

import tensorflow as tf

from replayforge.api_schema.agents.reward_free import RceOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.algorithms.base import Loss, Objective
from replayforge.workers.algorithms.classifier import (
    Classifier,
    cross_entropy,
    odds,
    recursive_loss,
)
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


class RecursiveClassification(Classifier):
    options: RceOptions

    def __init__(self, options: RceOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment)
        self._pick = tf.reduce_min if options.twins == "min" else tf.reduce_max
        self.example_policy = self.policy
        if options.example_actions == "behavior":
            self.example_policy = Mlp(options.network.hidden, 2 * environment.actions.size)
            self.networks["behavior"] = self.example_policy
            self.objectives.append(Objective("behavior_loss", self.behavior_loss, ["behavior"]))

    def critic_loss(self, window: Window, noise: Noise) -> Loss:
        options, n = self.options, self.options.n_step
        own, target = self.torso.unroll(window), self.target_torso.unroll(window)
        foreseen = self.foresee(own(1), target(1), noise)
        if n > 1:
            far = window.decay if options.ignore_termination else window.discount
            foreseen = (foreseen + far * self.foresee(own(n), target(n), noise)) / 2
        if not options.ignore_termination:
            foreseen = tf.where(window.terminates(1), 0.0, foreseen)
        logits = self.critics(own(0), window.action)
        of_steps = recursive_loss(logits, options.gamma * odds(self._pick(foreseen, axis=0)))

        examples = self.torso.unroll(window.at_examples())(0)
        action, _ = SquashedGaussian(self.example_policy(examples, noise)).sample(noise)
        example_logits = self.critics(examples, tf.stop_gradient(action))
        of_examples = (1 - options.gamma) * cross_entropy(example_logits, 1.0)
        metrics = {"value": self.merit(logits), "example_value": self.merit(example_logits)}
        return Loss((of_steps + of_examples) / 2, metrics=metrics)

    def behavior_loss(self, window: Window, noise: Noise) -> Loss:
        outputs = self.example_policy(tf.stop_gradient(self.features(window)), noise)
        return Loss(-SquashedGaussian(outputs).log_density(window.action))

    def merit(self, logits: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.sigmoid(self._pick(tf.stack(logits), axis=0))
