"""Every use of a private API of Keras, TensorFlow or XLA. None of these has a public equivalent.

An upgrade of those libraries may move them, and `test_private_apis.py` then fails.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.framework import op_callbacks

_GLOBAL_SEED_GENERATOR = "global_seed_generator"


def flatten_layers(layer: keras.Layer) -> list[keras.Layer]:
    """The layer, and every layer nested in it."""
    return layer._flatten_layers()


def optimization_barrier(tensor: tf.Tensor) -> tf.Tensor:
    """The identity, across which XLA fuses nothing."""
    return xla.optimization_barrier(tensor)[0]


@contextmanager
def global_seed_generator(generator: keras.random.SeedGenerator | None) -> Iterator[None]:
    """Sets the generator that `keras.random` uses in this thread for draws with no `seed`."""
    previous = global_state.get_global_attribute(_GLOBAL_SEED_GENERATOR)
    global_state.set_global_attribute(_GLOBAL_SEED_GENERATOR, generator)
    try:
        yield
    finally:
        global_state.set_global_attribute(_GLOBAL_SEED_GENERATOR, previous)


@contextmanager
def watching_eager_ops(callback: Callable[[str, Sequence[tf.Tensor]], None]) -> Iterator[None]:
    """Calls back with the type and the outputs of each operation that runs eagerly."""

    def on_op(
        op_type: str | bytes, _inputs: Any, _attrs: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if tf.executing_eagerly():
            callback(tf.compat.as_str(op_type), outputs)

    op_callbacks.add_op_callback(on_op)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(on_op)


def draw_rnn_dropout_only_if(layer: keras.Layer, condition: Callable[[], bool]) -> None:
    """A Keras RNN draws its dropout masks even for inference, and no policy can export that."""
    if draw := getattr(layer, "_maybe_config_dropout_masks", None):
        layer._maybe_config_dropout_masks = lambda *inputs: draw(*inputs) if condition() else None
