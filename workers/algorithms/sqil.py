"""Soft Q imitation learning (Reddy, Dragan and Levine, 2019), and its form for examples."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from replayforge.api_schema.agents.munchausen import MunchausenOptions
from replayforge.api_schema.agents.reward_free import SqilOptions
from replayforge.api_schema.agents.sac import SacOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.algorithms.base import Algorithm, Loss
from replayforge.workers.algorithms.classifier import Classifier, cross_entropy
from replayforge.workers.algorithms.munchausen import Munchausen
from replayforge.workers.algorithms.sac import SoftActorCritic
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window
from replayforge.workers.replay.chunk import DEMONSTRATION

_SOFT_Q = {"alpha": 0, "sample_actions": True, "epsilon": 0, "target_every_updates": 1}


def build(options: SqilOptions, environment: EnvironmentSpec) -> Algorithm:
    if options.source == "examples":
        return ExampleSqil(options, environment)
    learner: Algorithm
    settings = options.model_dump(exclude={"type"}) | {"loss": "squared"}
    if environment.actions.kind == "discrete":
        known = {name: x for name, x in settings.items() if name in MunchausenOptions.model_fields}
        learner = Munchausen(
            MunchausenOptions(type="munchausen_dqn", **known | _SOFT_Q), environment
        )
    else:
        known = {name: x for name, x in settings.items() if name in SacOptions.model_fields}
        learner = SoftActorCritic(
            SacOptions(type="sac", learn_temperature=False, **known), environment
        )
    learner.objectives = [
        objective._replace(loss=partial(_on_imitation_rewards, objective.loss, options.gamma))
        for objective in learner.objectives
    ]
    return learner


def _on_imitation_rewards(
    loss: Callable[[Window, Noise], Loss], gamma: float, window: Window, noise: Noise
) -> Loss:
    """A demonstration that terminates is paid as if it stayed there. Otherwise the agent would
    earn more by lingering on the way than by finishing."""
    earned = tf.where(window.rows["terminal"], 1 / (1 - gamma), 1.0)
    reward = tf.where(window.rows[DEMONSTRATION][:, None], earned, 0.0)
    return loss(window.replacing({"reward": reward}), noise)


class ExampleSqil(Classifier):
    options: SqilOptions

    def critic_loss(self, window: Window, noise: Noise) -> Loss:
        own, target = self.torso.unroll(window), self.target_torso.unroll(window)
        label = self.options.gamma * tf.reduce_min(self.foresee(own(1), target(1), noise), axis=0)
        logits = self.critics(own(0), window.action)
        examples = self.torso.unroll(window.at_examples())(0)
        example_logits = self.critics(examples, tf.stop_gradient(self.sample(examples, noise)[0]))
        return Loss(
            (cross_entropy(logits, label) + cross_entropy(example_logits, 1.0)) / 2,
            errors=tf.reduce_mean(tf.abs(label - tf.sigmoid(tf.stack(logits))), axis=0),
            metrics={"value": self.merit(logits), "example_value": self.merit(example_logits)},
        )
