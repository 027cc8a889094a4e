"""Information-directed sampling (Nikolov, Kirschner, Berkenkamp and Krause, 2019)."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from replayforge.api_schema.agents.ensemble import IdsOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.protocol.messages import Noted
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.algorithms.bootstrapped import Bootstrapped
from replayforge.workers.algorithms.q_base import Passes
from replayforge.workers.networks.heads import ActionValueHead
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import greedy, mask_values, pick
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.values import distribution
from replayforge.workers.ops.window import Window

_NOISE_HEAD_HIDDEN = [64]
_LEAST_NOISE = 0.25
_LEAST_INFORMATION = 1e-5


class InformationDirected(Bootstrapped):
    """The ensemble learns as in bootstrapped DQN, and acts differently. An optional head, Z,
    learns how noisy returns are; it reads the trunk but does not train it."""

    options: IdsOptions

    def __init__(self, options: IdsOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment)
        self.returns = None
        if options.distribution:
            self.returns = distribution(options.distribution, options.reward_scale)
            self.z, self.target_z = (
                ActionValueHead(_NOISE_HEAD_HIDDEN, environment.actions.size, self.returns.width)
                for _ in range(2)
            )
            self.add_pair("z", self.z, self.target_z)

    def td_loss(self, window: Window, passes: Passes, noise: Noise) -> tuple[Loss, tf.Tensor]:
        loss, values = super().td_loss(window, passes, noise)
        if not self.returns:
            return loss, values
        n = self.options.n_step
        z_later = self.target_z(self.target_head.embed(passes.target(n), noise), noise)
        best_later = pick(z_later, greedy(self.returns.mean(z_later), window.mask(n)))
        z_taken = pick(self.z(tf.stop_gradient(passes.embedding), noise), window.action)
        fit = self.returns.fit(z_taken, window.reward, window.discount, best_later)
        metrics = {**loss.metrics, **fit.metrics, "distribution_loss": fit.loss}
        return Loss(loss.steps + fit.loss, loss.errors, metrics), values

    def rate(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> tuple[tf.Tensor, tf.Tensor]:
        embedding = self.head.embed(features, noise)
        q = self.head.read(embedding, noise) + self.prior(policy_input.frames, noise)
        variances = self.returns.variance(self.z(embedding, noise)) if self.returns else None
        ratios = information_ratios(q, variances, policy_input.mask, self.options.optimism)
        values = tf.reduce_mean(q, axis=-1)
        return values, tf.where(exploration.enabled[:, None] > 0, -ratios, values)

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[Noted]:
        return self.returns.warnings(metrics) if self.returns else iter(())


def information_ratios(
    q: tf.Tensor, return_variances: tf.Tensor | None, mask: tf.Tensor | None, optimism: float
) -> tf.Tensor:
    """Squared regret over information gain, from `[B, A, K]` heads to `[B, A]`."""
    mean, variance = tf.reduce_mean(q, axis=-1), tf.math.reduce_variance(q, axis=-1)
    margin = optimism * tf.sqrt(variance)
    best = tf.reduce_max(mask_values(mean + margin, mask), axis=-1, keepdims=True)
    noise = 1.0
    if return_variances is not None:
        legal = tf.ones_like(mean) if mask is None else tf.cast(mask, tf.float32)
        typical = tf.reduce_sum(legal * return_variances, -1) / tf.reduce_sum(legal, -1)
        noise = tf.maximum(return_variances / (typical[:, None] + 1e-8), _LEAST_NOISE)
    information = tf.math.log(1 + variance / noise) + _LEAST_INFORMATION
    return tf.square(best - (mean - margin)) / information
