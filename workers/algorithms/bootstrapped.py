"""Bootstrapped DQN (Osband et al., 2016) with randomised priors (Osband et al., 2018)."""

import keras
import tensorflow as tf

from replayforge.api_schema.agents.ensemble import EnsembleOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.algorithms.q_base import Passes, QLearner
from replayforge.workers.networks.heads import ActionValueHead
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import greedy, pick
from replayforge.workers.ops.losses import regression_loss
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


class Bootstrapped(QLearner):
    """The head's last axis holds the K members of the ensemble."""

    options: EnsembleOptions

    def __init__(self, options: EnsembleOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment, width=options.heads)
        if options.prior_scale:
            # It reads the observation and not the torso, whose features move as it learns.
            self._prior_encoder = self.new_encoder()
            self._prior_head = ActionValueHead(
                options.network.hidden,
                environment.actions.size,
                options.heads,
                initializer=keras.initializers.GlorotUniform,
            )
            self.networks["prior"] = Module(self._prior_encoder, self._prior_head)

    def prior(self, frames: list[tf.Tensor], noise: Noise) -> tf.Tensor | float:
        """`[N, A, K]`, added to the online and the target heads alike."""
        if not self.options.prior_scale:
            return 0.0
        return self.options.prior_scale * self._prior_head(self._prior_encoder(frames), noise)

    def td_loss(self, window: Window, passes: Passes, noise: Noise) -> tuple[Loss, tf.Tensor]:
        options, shape, n = self.options, window.shape, self.options.n_step
        prior_now, prior_later = (
            self.prior(window.frames(shape.burn_in + ahead, shape.length), noise)
            for ahead in (0, n)
        )
        fixed = tf.stop_gradient(passes.embedding)  # the trunk takes the heads' mean gradient
        q_now = (
            self.head.read(fixed + (passes.embedding - fixed) / options.heads, noise) + prior_now
        )
        best = best_by_head(self.head(passes.online(n), noise) + prior_later, window.mask(n))
        q_later = self.target_head(passes.target(n), noise) + prior_later
        later = tf.reduce_sum(tf.where(best, q_later, 0.0), axis=1)  # [N, K]
        targets = window.reward[:, None] + tf.math.multiply_no_nan(later, window.discount[:, None])
        taken = pick(q_now, window.action)
        errors = tf.stop_gradient(targets) - taken
        learns = window.coin_flips(options.heads, options.bootstrap_probability)
        loss = Loss(
            tf.reduce_sum(tf.where(learns, regression_loss(errors, options.loss), 0.0), axis=-1),
            tf.reduce_mean(tf.abs(errors), axis=-1),
            {"ensemble_std": tf.math.reduce_std(taken, axis=-1) / options.reward_scale},
        )
        return loss, tf.reduce_mean(q_now, axis=-1)

    def rate(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Actors follow one head for a whole episode. Evaluation takes a vote."""
        heads = self.options.heads
        q = self.head(features, noise) + self.prior(policy_input.frames, noise)
        values = tf.reduce_mean(q, axis=-1)
        member = tf.minimum(tf.cast(exploration.episode_draw * heads, tf.int32), heads - 1)
        followed = tf.reduce_sum(q * tf.one_hot(member, heads)[:, None], axis=-1)
        votes = tf.reduce_sum(tf.cast(best_by_head(q, policy_input.mask), tf.float32), axis=-1)
        leads = votes >= tf.reduce_max(votes, axis=-1, keepdims=True)
        elected = tf.where(leads, values, tf.float32.min / 2)  # the mean breaks a tie
        return values, tf.where(exploration.enabled[:, None] > 0, followed, elected)


def best_by_head(q: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
    """`[N, A, K]`, true at each head's best legal action."""
    best = greedy(tf.transpose(q, [0, 2, 1]), None if mask is None else mask[:, None])
    return tf.equal(best[:, None], tf.range(q.shape[1])[:, None])
