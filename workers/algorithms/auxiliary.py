"""Auxiliary losses: the built-in ones, and how they and a user's are added to the TD loss."""

from collections.abc import Callable

import keras
import tensorflow as tf

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.agents.auxiliary import AuxiliarySpec
from replayforge.plugins.algorithm import Loss
from replayforge.plugins.auxiliary import AuxiliaryBatch, AuxiliaryLoss
from replayforge.workers.networks.encoder import Encoder
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.choices import as_network_input
from replayforge.workers.ops.window import Window
from replayforge.workers.runtime import user_code

_HIDDEN_UNITS = 64
_TARGETS: dict[str, Callable[[AuxiliaryBatch], tf.Tensor]] = {
    "reward": lambda batch: batch.reward[:, None],
    "observation_change": lambda batch: batch.next_observation - batch.observation,
}


class Prediction(AuxiliaryLoss):
    """Predicts a target from the features and the action, by mean squared error."""

    def __init__(self, target: str, example: AuxiliaryBatch) -> None:
        super().__init__()
        self._target = target
        self._hidden = keras.layers.Dense(_HIDDEN_UNITS, activation="relu")
        self._output = keras.layers.Dense(_TARGETS[target](example).shape[-1])

    def call(self, batch: AuxiliaryBatch) -> tf.Tensor:
        predicted = self._output(self._hidden(tf.concat([batch.features, batch.action], axis=-1)))
        return tf.reduce_mean(tf.square(predicted - _TARGETS[self._target](batch)), axis=-1)


class AuxiliaryLosses(Module):
    def __init__(self, specs: tuple[AuxiliarySpec, ...], space: ActionSpace) -> None:
        super().__init__()
        self._specs, self._space = specs, space
        self._layers: dict[str, AuxiliaryLoss] = {}

    def add_to(self, loss: Loss, window: Window, encoder: Encoder) -> Loss:
        """Adds each auxiliary loss. The errors, and so the priorities, stay the TD loss's."""
        batch = _batch(window, encoder, loss, self._space)
        steps, penalty, metrics = loss.steps, loss.penalty, dict(loss.metrics)
        for index, spec in enumerate(self._specs):
            with user_code.blaming(f"agent.auxiliary.{index} ({spec.name})"):
                if spec.name not in self._layers:
                    self._layers[spec.name] = self.add(_make(spec, batch))
                layer = self._layers[spec.name]
                extra, regularizer = layer(batch), tf.cast(layer.regularizer(), tf.float32)
                if extra.shape != steps.shape or regularizer.shape.rank:
                    raise ValueError(
                        f"the layer gave a loss of shape {extra.shape} and a regularizer of shape "
                        f"{regularizer.shape}, but must give one loss per step and a scalar"
                    )
            steps += spec.coefficient * extra
            penalty += spec.coefficient * regularizer
            metrics[f"aux_{spec.name}_loss"] = extra
            metrics[f"aux_{spec.name}_regularizer"] = tf.fill(steps.shape, regularizer)
        return loss._replace(steps=steps, metrics=metrics, penalty=penalty)


def _batch(window: Window, encoder: Encoder, loss: Loss, space: ActionSpace) -> AuxiliaryBatch:
    observations = [encoder.flatten(window.frames_at(ahead)) for ahead in (0, 1)]
    action = as_network_input(window.action, space)
    batch = AuxiliaryBatch(
        loss.features, loss.values, action, window.one_step_reward, *observations
    )
    if window.shape.length > 1:  # a loss may be NaN on a step that never happened
        batch = tf.nest.map_structure(window.without_padding, batch)
    return batch


def _make(spec: AuxiliarySpec, example: AuxiliaryBatch) -> AuxiliaryLoss:
    if spec.type:
        return Prediction(spec.type, example)
    return user_code.make(str(spec.path), AuxiliaryLoss, **spec.kwargs)
