"""C-learning (Eysenbach, Salakhutdinov and Levine, 2020)."""

from collections.abc import Sequence

import tensorflow as tf

from replayforge.api_schema.agents.reward_free import CLearningOptions
from replayforge.api_schema.environment import ACHIEVED_GOAL, DESIRED_GOAL, EnvironmentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.workers.algorithms.base import Exploration, Loss
from replayforge.workers.algorithms.classifier import (
    Classifier,
    cross_entropy,
    odds,
    recursive_loss,
)
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window
from replayforge.workers.replay.goals import GoalKind


class CLearning(Classifier):
    """The goal joins after the core, as an action does. So a recurrent state holds for any goal,
    and each step of a window can have its own."""

    options: CLearningOptions

    def __init__(self, options: CLearningOptions, environment: EnvironmentSpec) -> None:
        self._achieved = environment.leaves_in(ACHIEVED_GOAL)
        self._desired = self.hidden_leaves = environment.leaves_in(DESIRED_GOAL)
        super().__init__(options, environment)
        self.goal_encoder = self.networks["critics"].own(self.new_encoder(self._achieved))
        target = self.networks["target_critics"]
        self.target_goal_encoder = target.own(self.new_encoder(self._achieved))

    def critic_loss(self, window: Window, noise: Noise) -> Loss:
        options, own, goals = self.options, self.torso.unroll(window), window.goals(self._achieved)
        goal = self.goal_encoder(goals)
        target = [self.target_torso.unroll(window)(1), self.target_goal_encoder(goals)]
        foreseen = self.foresee(tf.concat([own(1), goal], -1), tf.concat(target, -1), noise)
        later_odds = tf.minimum(odds(tf.reduce_min(foreseen, axis=0)), options.max_odds)
        recursive_share = 1 - 2 * options.future_share  # later states stand in for the rest
        logits = self.critics(tf.concat([own(0), goal], -1), window.action)

        kind, positive = window.goal_kind, cross_entropy(logits, 1.0)
        loss = tf.where(
            tf.equal(kind, GoalKind.RANDOM),
            recursive_loss(logits, recursive_share * options.gamma * later_odds),
            tf.where(tf.equal(kind, GoalKind.NEXT), 1 - options.gamma, 1.0) * positive,
        )
        return Loss(loss, metrics={"value": tf.sigmoid(tf.minimum(*logits))})

    def features(self, window: Window) -> tf.Tensor:
        goal = self.goal_encoder(window.goals(self._achieved))
        return tf.concat([super().features(window), goal], axis=-1)

    def merit(self, logits: Sequence[tf.Tensor]) -> tf.Tensor:
        if self.options.policy_loss == "log":
            return tf.math.log_sigmoid(tf.minimum(*logits))
        return super().merit(logits)

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        pairs = zip(self._achieved, self._desired, strict=True)
        goal = self.goal_encoder(
            {index: policy_input.frames[wish][:, -1:] for index, wish in pairs}
        )
        return super().choose(
            tf.concat([features, goal], axis=-1), policy_input, exploration, noise
        )
