"""The public base class of auxiliary losses. Importing it loads TensorFlow."""

from typing import NamedTuple

import keras
import tensorflow as tf


class AuxiliaryBatch(NamedTuple):
    """N steps, flat whether or not the network is recurrent. Later versions may add fields."""

    features: tf.Tensor  # [N, F]: the online network's last hidden layer
    values: tf.Tensor  # [N, A]: the action values, in scaled reward; qt_opt's one, [N, 1]
    action: tf.Tensor  # [N, A + d]: each choice one-hot, and then the amounts, in [-1, 1]
    reward: tf.Tensor  # [N], for this one action, clipped and scaled
    observation: tf.Tensor  # [N, D]: flattened, with categories one-hot and pixels in [0, 1]
    next_observation: tf.Tensor  # [N, D]


class AuxiliaryLoss(keras.Layer):
    """A loss that is added to the TD loss. Its layers are trained and checkpointed too."""

    def call(self, batch: AuxiliaryBatch) -> tf.Tensor:
        """Returns `[N]`, a loss for each step. The learner masks, weights and averages them."""
        raise NotImplementedError

    def regularizer(self) -> tf.Tensor | float:
        """A scalar that depends on no batch. It counts once, however many replicas there are."""
        return 0.0
