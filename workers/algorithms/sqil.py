"""Soft Q imitation learning (Reddy, Dragan and Levine, 2019), and its form for examples."""

import tensorflow as tf

from replayforge.api_schema.agents.munchausen import MunchausenOptions
from replayforge.api_schema.agents.reward_free import SqilOptions
from replayforge.api_schema.agents.sac import SacOptions
from replayforge.plugins.algorithm import Batch, Loss
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.algorithms.built_in import BuiltIn
from replayforge.workers.algorithms.classifier import Classifier, cross_entropy
from replayforge.workers.algorithms.munchausen import Munchausen
from replayforge.workers.algorithms.sac import SoftActorCritic
from replayforge.workers.replay.chunk import DEMONSTRATION

# With these options, Munchausen DQN is soft Q-learning.
_SOFT_Q = {"alpha": 0, "sample_actions": True, "epsilon": 0, "target_every_updates": 1}


def build(options: SqilOptions, agent: Agent) -> BuiltIn:
    if options.source == "examples":
        return ExampleSqil(options, agent)
    settings = options.model_dump(exclude={"type"}) | {"loss": "squared"}
    if agent.environment.actions.kind == "discrete":
        known = {name: x for name, x in settings.items() if name in MunchausenOptions.model_fields}
        return DiscreteSqil(MunchausenOptions(type="munchausen_dqn", **known | _SOFT_Q), agent)
    known = {name: x for name, x in settings.items() if name in SacOptions.model_fields}
    return ContinuousSqil(SacOptions(type="sac", learn_temperature=False, **known), agent)


def _with_imitation_rewards(batch: Batch, agent: Agent) -> Batch:
    """Demonstrations earn 1 a step, and the agent's own steps 0. A demonstration that terminates is
    paid as if it stayed there, or the agent would earn more by lingering than by finishing."""
    rows = batch.window.rows
    earned = tf.where(rows["terminal"], 1 / (1 - agent.options.gamma), 1.0)
    reward = tf.where(rows[DEMONSTRATION][:, None], earned, 0.0)
    return agent.batch(batch.window.with_columns({"reward": reward}), batch.noise)


class DiscreteSqil(Munchausen):
    def loss(self, batch: Batch) -> Loss:
        return super().loss(_with_imitation_rewards(batch, self.agent))


class ContinuousSqil(SoftActorCritic):
    def critic_loss(self, batch: Batch) -> Loss:
        return super().critic_loss(_with_imitation_rewards(batch, self.agent))

    def policy_loss(self, batch: Batch) -> Loss:
        return super().policy_loss(_with_imitation_rewards(batch, self.agent))


class ExampleSqil(Classifier):
    options: SqilOptions

    def critic_loss(self, batch: Batch) -> Loss:
        p_t = self.target_probability(
            batch.features_at(1), batch.target_features_at(1), batch.noise
        )
        label = self.options.gamma * tf.reduce_min(p_t, axis=0)
        features, examples = self.features_and_examples(batch)
        logits = self.critics(features, batch.action)
        action, _ = self.sample(examples, batch.noise)
        example_logits = self.critics(examples, tf.stop_gradient(action))
        return Loss(
            (cross_entropy(logits, label) + cross_entropy(example_logits, 1.0)) / 2,
            errors=tf.reduce_mean(tf.abs(label - tf.sigmoid(tf.stack(logits))), axis=0),
            metrics={
                "value": self.policy_objective(logits),
                "example_value": self.policy_objective(example_logits),
            },
        )
