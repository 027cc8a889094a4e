"""C-learning (Eysenbach, Salakhutdinov and Levine, 2020)."""

from collections.abc import Sequence

import tensorflow as tf

from replayforge.api_schema.agents.reward_free import CLearningOptions
from replayforge.api_schema.environment import ACHIEVED_GOAL, DESIRED_GOAL
from replayforge.plugins.algorithm import Batch, Choice, Loss, Step
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.classifier import (
    Classifier,
    cross_entropy,
    odds,
    recursive_loss,
)
from replayforge.workers.networks.critics import lowest
from replayforge.workers.replay.goals import GoalKind


class CLearning(Classifier):
    """The goal is concatenated with the torso's features, as an action is. So a recurrent state
    holds for any goal, and each step of a window can have a different goal."""

    options: CLearningOptions

    def __init__(self, options: CLearningOptions, agent: Agent) -> None:
        self._achieved = agent.environment.leaves_in(ACHIEVED_GOAL)
        self._desired = agent.excluded_leaves = agent.environment.leaves_in(DESIRED_GOAL)
        super().__init__(options, agent)
        self.goal_encoder, self.target_goal_encoder = (
            agent.networks[name].add(agent.new_encoder(self._achieved))
            for name in ("critics", "target_critics")
        )

    def critic_loss(self, batch: Batch) -> Loss:
        options, goals = self.options, batch.window.goals(self._achieved)
        goal, target_goal = self.goal_encoder(goals), self.target_goal_encoder(goals)
        s_tm1 = tf.concat([batch.features, goal], -1)
        target_s_t = tf.concat([batch.next_target_features, target_goal], -1)
        s_t = tf.concat([batch.next_features, goal], -1)
        p_t = self.target_probability(s_t, target_s_t, batch.noise)
        odds_t = tf.minimum(odds(tf.reduce_min(p_t, axis=0)), options.max_odds)
        td_share = 1 - 2 * options.future_share  # goals from later states give the Monte Carlo rest
        logits = self.critics(s_tm1, batch.action)

        kind, positive = batch.window.goal_kind, cross_entropy(logits, 1.0)
        loss = tf.where(
            tf.equal(kind, GoalKind.RANDOM),
            recursive_loss(logits, td_share * options.gamma * odds_t),
            tf.where(tf.equal(kind, GoalKind.NEXT), 1 - options.gamma, 1.0) * positive,
        )
        return Loss(loss, metrics={"value": tf.sigmoid(lowest(logits))})

    def policy_features(self, batch: Batch) -> tf.Tensor:
        goal = self.goal_encoder(batch.window.goals(self._achieved))
        return tf.concat([batch.features, goal], axis=-1)

    def policy_objective(self, logits: Sequence[tf.Tensor]) -> tf.Tensor:
        if self.options.policy_loss == "log":
            return tf.math.log_sigmoid(lowest(logits))
        return super().policy_objective(logits)

    def act(self, step: Step) -> Choice:
        pairs = zip(self._achieved, self._desired, strict=True)
        goal = self.goal_encoder({leaf: step.frames[desired][:, -1:] for leaf, desired in pairs})
        return super().act(step._replace(features=tf.concat([step.features, goal], axis=-1)))
