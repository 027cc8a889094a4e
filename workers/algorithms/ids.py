"""Information-directed sampling (Nikolov, Kirschner, Berkenkamp and Krause, 2019)."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from replayforge.api_schema.agents.ensemble import NOISE_HEAD_HIDDEN, IdsOptions
from replayforge.api_schema.network import NetworkSpec
from replayforge.plugins.algorithm import Batch, Loss, Step
from replayforge.protocol.messages import EventReport
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.bootstrapped import Bootstrapped
from replayforge.workers.algorithms.distributional import distributional
from replayforge.workers.networks.heads import ActionValueHead
from replayforge.workers.ops.actions import batched_index, greedy, mask_values

_Z_NETWORK = NetworkSpec(hidden=NOISE_HEAD_HIDDEN)
_MIN_RETURN_VARIANCE = 0.25  # relative to the mean over the actions
_MIN_INFORMATION_GAIN = 1e-5


class InformationDirected(Bootstrapped):
    """The ensemble learns as in bootstrapped DQN, and acts differently. An optional head, Z,
    learns the distribution of returns. Z reads the shared layers, but does not train them."""

    options: IdsOptions

    def __init__(self, options: IdsOptions, agent: Agent) -> None:
        super().__init__(options, agent)
        self.representation = None
        if options.distribution:
            self.representation = distributional(
                options.distribution, agent, "z", options.tau, options.target_every_updates
            )
            self.z, self.target_z = (
                ActionValueHead(_Z_NETWORK, self.action_size, self.representation.width)
                for _ in range(2)
            )
            self.add_network("z", self.z, self.target_z)

    def td_loss(self, batch: Batch, embedding: tf.Tensor) -> Loss:
        loss, noise = super().td_loss(batch, embedding), batch.noise
        if not self.representation:
            return loss
        z_t = self.target_z(self.target_head.embed(batch.next_target_features, noise), noise)
        za_t = batched_index(z_t, greedy(self.representation.mean(z_t), batch.next_mask))
        za_tm1 = batched_index(self.z(tf.stop_gradient(embedding), noise), batch.action)
        td = self.representation.td_loss(za_tm1, batch.reward, batch.discount, za_t)
        metrics = {**loss.metrics, **td.metrics, "distribution_loss": td.loss}
        return loss._replace(steps=loss.steps + td.loss, metrics=metrics)

    def action_scores(self, step: Step) -> tuple[tf.Tensor, tf.Tensor]:
        noise = step.noise
        embedding = self.head.embed(step.features, noise)
        q = self.head.readout(embedding, noise) + self.prior(step.frames, noise)
        variances = (
            self.representation.variance(self.z(embedding, noise)) if self.representation else None
        )
        ratios = information_ratios(q, variances, step.mask, self.options.optimism)
        values = tf.reduce_mean(q, axis=-1)
        return values, tf.where(step.is_exploring[:, None], -ratios, values)

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        return self.representation.warnings(metrics) if self.representation else iter(())


def information_ratios(
    q: tf.Tensor, return_variances: tf.Tensor | None, mask: tf.Tensor | None, optimism: float
) -> tf.Tensor:
    """Squared regret over information gain, from `[N, A, K]` heads to `[N, A]`."""
    mean, variance = tf.reduce_mean(q, axis=-1), tf.math.reduce_variance(q, axis=-1)
    margin = optimism * tf.sqrt(variance)
    best = tf.reduce_max(mask_values(mean + margin, mask), axis=-1, keepdims=True)
    rho_squared = 1.0
    if return_variances is not None:
        legal = tf.ones_like(mean) if mask is None else tf.cast(mask, tf.float32)
        typical = tf.reduce_sum(legal * return_variances, -1) / tf.reduce_sum(legal, -1)
        rho_squared = tf.maximum(return_variances / (typical[:, None] + 1e-8), _MIN_RETURN_VARIANCE)
    information_gain = tf.math.log(1 + variance / rho_squared) + _MIN_INFORMATION_GAIN
    return tf.square(best - (mean - margin)) / information_gain
