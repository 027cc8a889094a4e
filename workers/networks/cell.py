"""A Keras RNN cell, built in or a user's, with its state as one vector."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf

from replayforge.api_schema.network import RecurrentSpec
from replayforge.workers.networks import training_mode
from replayforge.workers.networks.module import Module
from replayforge.workers.runtime import user_code

_BUILT_IN = {"lstm": keras.layers.LSTMCell, "gru": keras.layers.GRUCell}
_FIELD = "agent.network.recurrent"


class Cell(Module):
    def __init__(self, spec: RecurrentSpec) -> None:
        with user_code.blaming(_FIELD):
            if spec.cell:
                self._layer = _BUILT_IN[spec.cell](spec.units)
            else:
                self._layer = user_code.make(str(spec.path), keras.Layer, spec.units, **spec.kwargs)
            self._state_sizes = [int(size) for size in tf.nest.flatten(self._layer.state_size)]
        super().__init__(self._layer)
        self._units = spec.units
        self.state_size = sum(self._state_sizes)

    def __call__(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with user_code.blaming(_FIELD):
            output, states = self._layer(inputs, tf.split(state, self._state_sizes, axis=-1))
            states = tf.nest.flatten(states)
            given = [list(tensor.shape[1:]) for tensor in (output, *states)]
            if given != (wanted := [[size] for size in (self._units, *self._state_sizes)]):
                raise ValueError(f"the cell's output and states have widths {given}, not {wanted}")
        return output, tf.concat(states, axis=-1)

    @contextmanager
    def sequence(self, inputs: tf.Tensor, state: tf.Tensor) -> Iterator[None]:
        """Wraps a loop over time. Keras's cells keep one dropout mask for a whole sequence, and
        draw the mask at their first call, which must come before the loop."""
        cells = [x for x in self.layers() if hasattr(x, "reset_dropout_mask")]
        if any(training_mode.is_training(x) and (x.dropout or x.recurrent_dropout) for x in cells):
            with training_mode.collecting_losses():
                self(inputs, state)
        try:
            yield
        finally:
            for cell in cells:
                cell.reset_dropout_mask()
                cell.reset_recurrent_dropout_mask()
