"""An encoder, a recurrent cell and an auxiliary loss. Each works with built-in agents too."""

import keras
import tensorflow as tf

import replayforge


class WeekdayEncoder(keras.Layer):
    """Lets the weekday decide how much each feature of the stock matters."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self._items = keras.layers.Dense(width, activation="relu")
        self._gate = keras.layers.Dense(width, activation="sigmoid")

    def call(self, observation: dict[str, tf.Tensor]) -> tf.Tensor:
        weekday = observation["weekday"]  # [N, 7], one-hot
        return tf.concat([self._items(observation["items"]) * self._gate(weekday), weekday], -1)


class LeakyCell(keras.Layer):
    """Remembers a moving average of what it has seen."""

    def __init__(self, units: int, leak: float) -> None:
        super().__init__()
        self.state_size = units
        self._leak = leak
        self._dense = keras.layers.Dense(units, activation="tanh")

    def call(self, inputs: tf.Tensor, states: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        average = (1 - self._leak) * states[0] + self._leak * self._dense(inputs)
        return average, [average]


class ProfitForecast(replayforge.AuxiliaryLoss):
    """Asks the features to predict the day's profit."""

    def __init__(self) -> None:
        super().__init__()
        self._dense = keras.layers.Dense(1)

    def call(self, batch: replayforge.AuxiliaryBatch) -> tf.Tensor:
        forecast = self._dense(tf.concat([batch.features, batch.action], -1))[:, 0]
        return tf.square(forecast - batch.reward)
