"""Encoders, cells and algorithms as users write them, well and badly."""

import keras
import pydantic
import tensorflow as tf

from replayforge import Algorithm, Choice, Loss, Objective

SEEN = []


class Joined(keras.Layer):
    """Notes the shapes that it is given, and passes them through `operation`."""

    def __init__(self, operation="relu"):
        super().__init__()
        self.dense, self.operation = keras.layers.Dense(4), operation

    def call(self, observation):
        SEEN.append(tf.nest.map_structure(lambda x: x.shape[1:].as_list(), observation))
        leaves = tf.nest.flatten(observation)
        flat = [tf.reshape(x, [-1, x.shape[1:].num_elements()]) for x in leaves]
        return OPERATIONS[self.operation](self.dense(tf.concat(flat, -1)))


OPERATIONS = {
    "relu": tf.nn.relu,
    "beyond_litert": tf.math.asinh,
    "beyond_xla": tf.math.special.dawsn,
    "python": lambda x: tf.ensure_shape(tf.py_function(tf.tanh, [x], tf.float32), x.shape),
    "unflattened": lambda x: x[:, :, None],
    "fixed_batch": lambda x: tf.reshape(x, [x.shape[0], 4]),
}


class WideCell(keras.layers.GRUCell):
    def call(self, inputs, states):
        output, states = super().call(inputs, states)
        return tf.concat([output, output], -1), states


class Ddpg(Algorithm):
    """Two objectives, and a target actor that no loss calls."""

    action_kinds = ("continuous",)

    def make_networks(self):
        dense = keras.layers.Dense
        critic = keras.Sequential([dense(self.hidden[0], "relu"), dense(1)])
        return {"critic": critic, "actor": dense(self.action_size, "tanh")}

    def objectives(self):
        return [
            Objective("critic_loss", self.critic_loss, ["critic"]),
            Objective("actor_loss", self.actor_loss, ["actor"]),
        ]

    def value(self, networks, features, action=None):
        action = self.networks["actor"](features) if action is None else action
        return networks["critic"](tf.concat([features, action], -1))[:, 0]

    def critic_loss(self, batch):
        later = self.value(self.targets, batch.next_target_features)
        target = tf.stop_gradient(batch.reward + batch.discount * later)
        error = target - self.value(self.networks, batch.features, batch.action)
        return Loss(tf.square(error), error)

    def actor_loss(self, batch):
        return Loss(-self.value(self.networks, batch.features))

    def act(self, step):
        action = self.networks["actor"](step.features) + step.noise.normal(self.action_size)
        return Choice(action, state_value=self.value(self.networks, step.features))


class Reduced(Ddpg):
    def actor_loss(self, batch):
        return Loss(tf.reduce_mean(super().actor_loss(batch).steps))


class Endless(Ddpg):
    class Options(pydantic.BaseModel):
        clip: float = float("inf")


class Masking(Algorithm):
    """Gives its masked values as they are."""

    def make_networks(self):
        return {"q": keras.layers.Dense(self.action_size)}

    def objectives(self):
        return [Objective("loss", lambda b: Loss(self.networks["q"](b.features)[:, 0]), ["q"])]

    def act(self, step):
        values = tf.where(step.mask, self.networks["q"](step.features), float("-inf"))
        return Choice(tf.argmax(values, -1), values)
