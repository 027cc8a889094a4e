"""A user's layers that behave differently in training."""

import keras
import tensorflow as tf
from keras import layers

from replayforge import Algorithm, Choice, Loss, Objective


class Penalised(keras.Layer):
    """It has no `training` argument to pass on."""

    def __init__(self):
        super().__init__()
        self.norm = layers.BatchNormalization(momentum=0.8)

    def call(self, inputs):
        self.add_loss(0.3 * tf.reduce_mean(tf.square(inputs)))
        return self.norm(inputs)


def everything(synchronized=False):
    """All that is not random."""
    constraint = keras.constraints.NonNeg()
    return keras.Sequential(
        [
            layers.BatchNormalization(momentum=0.5, synchronized=synchronized),
            layers.Dense(6, kernel_constraint=constraint, kernel_regularizer="l1"),
            layers.SpectralNormalization(layers.Dense(5, "tanh")),
            layers.Dense(4, activity_regularizer=keras.regularizers.L2(0.2)),
            *[Penalised()] * (not synchronized),
        ]
    )


class Counters(keras.Layer):
    """Remembers what its last training call made of ones, and counts such calls."""

    def __init__(self):
        super().__init__()
        self.dropout = layers.Dropout(0.25)
        self.norm = layers.BatchNormalization(momentum=0.0)
        self.dropped = self.add_weight([1000], "zeros", trainable=False)
        self.unseeded = self.add_weight([], "zeros", trainable=False)
        self.calls = self.add_weight([], "zeros", trainable=False)
        self.count = self.add_weight([], "zeros", "int32", trainable=False)

    def call(self, inputs, training=True):  # the default of Keras's own augmentations
        if training:
            self.dropped.assign(self.dropout(tf.ones(1000)))
            self.unseeded.assign(keras.random.uniform([]))
            self.calls.assign_add(1.0)
            self.count.assign_add(1)
            inputs += 100
        return self.norm(inputs)


class PenalisedCell(layers.LSTMCell):
    def build(self, input_shape):
        super().build(input_shape)
        self.idle = self.add_weight([], "ones")  # only the added loss reads it

    def call(self, inputs, states, training=False):
        self.add_loss(3 * self.idle)
        return super().call(inputs, states, training)


def batch_norm():
    return keras.Sequential([layers.Flatten(), layers.BatchNormalization()])


def recurrent_layers():
    both = layers.Bidirectional(layers.GRU(2, return_sequences=True, recurrent_dropout=0.1))
    return keras.Sequential([both, layers.LSTM(3, dropout=0.1)])


class Regression(Algorithm):
    """Fits the reward, as `keras.Model.fit` can. It never mentions `training`."""

    def make_networks(self):
        return {"body": everything(), "bystander": layers.BatchNormalization()}

    def objectives(self):
        return [Objective("loss", self.loss, ["body"])]

    def loss(self, batch):
        self.networks["bystander"](batch.features)
        self.targets["body"](batch.features)
        return Loss(tf.square(self.networks["body"](batch.features)[:, 0] - batch.reward))

    def act(self, step):
        values = self.networks["body"](step.features)[:, : self.action_size]
        return Choice(tf.argmax(values, -1), values)
