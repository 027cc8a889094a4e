"""What the learners share whose critics are classifiers, and which read no reward."""

from collections.abc import Sequence

import tensorflow as tf

from replayforge.api_schema.agents.reward_free import ClassifierOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.workers.algorithms.actor_critic import ActorCritic
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window

_HIGHEST_PROBABILITY = 1 - 1e-6


def cross_entropy(logits: Sequence[tf.Tensor], label: tf.Tensor | float) -> tf.Tensor:
    """Summed over the twins. The label gets no gradient."""
    label, both = tf.stop_gradient(label), tf.stack(logits)
    return tf.reduce_sum(label * tf.nn.softplus(-both) + (1 - label) * tf.nn.softplus(both), axis=0)


def odds(probability: tf.Tensor) -> tf.Tensor:
    probability = tf.minimum(probability, _HIGHEST_PROBABILITY)
    return probability / (1 - probability)


def recursive_loss(logits: Sequence[tf.Tensor], discounted_odds: tf.Tensor) -> tf.Tensor:
    """A step is a negative once, and a positive as often as what follows it is."""
    weight = 1 + tf.stop_gradient(discounted_odds)
    return weight * cross_entropy(logits, discounted_odds / weight)


class Classifier(ActorCritic):
    """The critics give logits, and the policy makes them as sure as it can."""

    options: ClassifierOptions

    def __init__(self, options: ClassifierOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment, width=2)

    def policy_loss(self, window: Window, noise: Noise) -> Loss:
        features = tf.stop_gradient(self.features(window))
        action, log_density = self.sample(features, noise)
        loss = self.options.entropy_weight * log_density - self.merit(
            self.critics(features, action)
        )
        return Loss(loss, metrics={"entropy": -log_density})

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        return Choice(self.sample(features, noise)[0])

    def features(self, window: Window) -> tf.Tensor:
        """What the policy learns on."""
        return self.torso.unroll(window)(0)

    def merit(self, logits: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.sigmoid(tf.minimum(*logits))

    def sample(self, features: tf.Tensor, noise: Noise) -> tuple[tf.Tensor, tf.Tensor]:
        return SquashedGaussian(self.policy(features, noise)).sample(noise)

    def foresee(self, own: tf.Tensor, target: tf.Tensor, noise: Noise) -> tf.Tensor:
        """`[2, N]`: each target twin's probability, if the policy acts on its `own` features."""
        return tf.sigmoid(tf.stack(self.target_critics(target, self.sample(own, noise)[0])))
