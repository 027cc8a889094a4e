"""Converts between the environment's rewards and the scaled ones that an algorithm sees."""

from typing import Any

import keras
import tensorflow as tf

from replayforge.workers.networks.module import Module


class RewardScale(Module):
    """A fixed factor."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self._factor = factor

    def scaled(self, value: Any) -> Any:
        return value * self._factor

    def unscaled(self, value: tf.Tensor) -> tf.Tensor:
        return value / self._factor

    def as_input(self, reward: tf.Tensor) -> tf.Tensor:
        """The reward that a recurrent core sees."""
        return reward


class MeasuredRewardScale(RewardScale):
    """Divides by a unit that the learner measures. It is a weight, so every export has it."""

    def __init__(self) -> None:
        super().__init__(1.0)
        self._unit = self.add(keras.Variable(1.0, dtype="float32", trainable=False))
        self._is_measured = self.add(keras.Variable(0.0, dtype="float32", trainable=False))

    @property
    def unit(self) -> float:
        """The reward that counts as 1. It is 0 until a reward other than 0 has come."""
        return float(self._unit.numpy()) if self._is_measured.numpy() else 0.0

    @unit.setter
    def unit(self, unit: float) -> None:
        self._unit.assign(unit)
        self._is_measured.assign(1.0)

    def scaled(self, value: Any) -> tf.Tensor:
        return tf.divide(value, tf.convert_to_tensor(self._unit))

    def unscaled(self, value: tf.Tensor) -> tf.Tensor:
        return value * tf.convert_to_tensor(self._unit)

    def as_input(self, reward: tf.Tensor) -> tf.Tensor:
        return self.scaled(reward)
