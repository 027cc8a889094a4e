"""What RCE, C-learning and SQIL from examples share: critics that classify, and no reward."""

from collections.abc import Sequence

import tensorflow as tf

from replayforge.api_schema.agents.reward_free import ClassifierOptions
from replayforge.plugins.algorithm import Batch, Choice, Loss, Noise, Step
from replayforge.workers.algorithms.actor_critic import ActorCritic
from replayforge.workers.networks.critics import lowest
from replayforge.workers.ops.actions import SquashedGaussian

_MAX_PROBABILITY = 1 - 1e-6


def cross_entropy(logits: Sequence[tf.Tensor], label: tf.Tensor | float) -> tf.Tensor:
    """Binary cross-entropy, summed over the twin critics. The label gets no gradient."""
    label, both = tf.stop_gradient(label), tf.stack(logits)
    return tf.reduce_sum(label * tf.nn.softplus(-both) + (1 - label) * tf.nn.softplus(both), axis=0)


def odds(probability: tf.Tensor) -> tf.Tensor:
    probability = tf.minimum(probability, _MAX_PROBABILITY)
    return probability / (1 - probability)


def recursive_loss(logits: Sequence[tf.Tensor], discounted_odds: tf.Tensor) -> tf.Tensor:
    """Each step is a negative with weight 1, and a positive weighted by `discounted_odds`."""
    weight = 1 + tf.stop_gradient(discounted_odds)
    return weight * cross_entropy(logits, discounted_odds / weight)


class Classifier(ActorCritic):
    """The critics give the logits of future success, and the policy maximises its probability."""

    options: ClassifierOptions

    def policy_loss(self, batch: Batch) -> Loss:
        features = tf.stop_gradient(self.policy_features(batch))
        action, log_prob = self.sample(features, batch.noise)
        objective = self.policy_objective(self.critics(features, action))
        loss = self.options.entropy_weight * log_prob - objective
        return Loss(loss, metrics={"entropy": -log_prob})

    def act(self, step: Step) -> Choice:
        return Choice(self.sample(step.features, step.noise)[0])

    def policy_features(self, batch: Batch) -> tf.Tensor:
        return batch.features

    def features_and_examples(self, batch: Batch) -> list[tf.Tensor]:
        """The features of each step, and of one example of success for each. They are encoded as
        one batch, since batch normalisation of each apart would erase their difference."""
        return tf.split(self.agent.torso.unroll(batch.window.with_success_examples())(0), 2)

    def policy_objective(self, logits: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.sigmoid(lowest(logits))

    def sample(self, features: tf.Tensor, noise: Noise) -> tuple[tf.Tensor, tf.Tensor]:
        return SquashedGaussian(self.policy(features, noise)).sample(noise)

    def target_probability(
        self, features: tf.Tensor, target_features: tf.Tensor, noise: Noise
    ) -> tf.Tensor:
        """`[2, N]`: each target critic's probability, for an action sampled from the policy."""
        action, _ = self.sample(features, noise)
        return tf.sigmoid(tf.stack(self.target_critics(target_features, action)))
