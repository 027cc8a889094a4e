"""A user's algorithm, as written for the first release. A stored run names it: never change it."""

import keras
import tensorflow as tf
from pydantic import BaseModel

from replayforge import Algorithm, Choice, Loss, Objective


class QLearning(Algorithm):
    class Options(BaseModel):
        epsilon: float = 0.1

    def make_networks(self):
        # Equal shapes, so that a checkpoint's variables could be swapped without an error.
        second, first = (keras.layers.Dense(self.hidden[0], "tanh") for _ in range(2))
        return {"second": second, "first": first, "q": keras.layers.Dense(self.action_size)}

    def objectives(self):
        return [Objective("loss", self.loss, trains=["first", "second", "q"])]

    def loss(self, batch):
        q = _q_values(self.networks, batch.features)
        next_value = tf.reduce_max(_q_values(self.targets, batch.next_target_features), -1)
        taken = tf.reduce_sum(q * tf.one_hot(batch.action, self.action_size), -1)
        error = tf.stop_gradient(batch.reward + batch.discount * next_value) - taken
        return Loss(tf.square(error), error, {"value": taken})

    def act(self, step):
        q = _q_values(self.networks, step.features)
        at_random = step.is_exploring[:, None] & (step.noise.uniform(1) < self.options.epsilon)
        preferences = tf.where(at_random, step.noise.uniform(self.action_size), q)
        return Choice(tf.argmax(preferences, -1, tf.int32), values=q)


def _q_values(networks, features):
    return networks["q"](networks["second"](networks["first"](features)))
