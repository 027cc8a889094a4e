"""Runs Keras layers in training mode while an objective trains them, and otherwise for inference.

Plug-ins call their layers themselves, so the mode cannot be passed down as an argument.
"""

import functools
import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import tensorflow as tf

from replayforge.workers.networks import private_apis

_training: ContextVar[frozenset[int]] = ContextVar("training", default=frozenset())  # layers' ids
_real_rows: ContextVar[tf.Tensor | None] = ContextVar("real_rows", default=None)
_losses: ContextVar[list[tf.Tensor] | None] = ContextVar("losses", default=None)


def patch(layer: keras.Layer) -> None:
    """Makes one layer, but not its sublayers, follow the training mode. Idempotent."""
    if hasattr(layer, "use_cudnn"):  # neither XLA nor LiteRT has cuDNN's LSTM and GRU kernels
        layer.use_cudnn = False
    if "add_loss" in vars(layer):
        return
    private_apis.draw_rnn_dropout_only_if(layer, lambda: is_training(layer))
    call, signature = layer.call, inspect.signature(layer.call)

    @functools.wraps(call)
    def call_in_mode(*arguments: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*arguments, **kwargs)
        if bound.arguments.get("training") is None:
            bound.arguments["training"] = is_training(layer)
        return call(*bound.args, **bound.kwargs)

    if "training" in signature.parameters:
        layer.call = call_in_mode
    layer.add_loss = lambda loss: add_loss(loss) if is_training(layer) else None


def is_training(layer: keras.Layer) -> bool:
    return id(layer) in _training.get()


def add_loss(loss: Any) -> None:
    if (losses := _losses.get()) is not None:
        losses += [tf.reduce_sum(tf.cast(part, tf.float32)) for part in tf.nest.flatten(loss)]


@contextmanager
def training(layers: Iterable[keras.Layer]) -> Iterator[None]:
    """Puts these layers, and no others, in training mode."""
    token = _training.set(frozenset(map(id, layers)))
    try:
        yield
    finally:
        _training.reset(token)


@contextmanager
def also_training(layers: Iterable[keras.Layer]) -> Iterator[None]:
    """Adds these layers to those in training mode, if any are."""
    others = _training.get()
    token = _training.set(others and others.union(map(id, layers)))
    try:
        yield
    finally:
        _training.reset(token)


@contextmanager
def with_padding(is_real: tf.Tensor | None) -> Iterator[None]:
    """`is_real` is `[N]`, and false for the trained steps that are padding."""
    token = _real_rows.set(is_real)
    try:
        yield
    finally:
        _real_rows.reset(token)


def real_rows(count: int) -> tf.Tensor | None:
    """Which rows are not padding, in one batch of N trained steps or several in a row."""
    is_real = _real_rows.get()
    return None if is_real is None else tf.tile(is_real, [count // is_real.shape[0]])


@contextmanager
def inference() -> Iterator[None]:
    with training(()):
        yield


@contextmanager
def collecting_losses() -> Iterator[list[tf.Tensor]]:
    """Collects what layers in training mode pass to `add_loss`, activity regularizers included."""
    losses: list[tf.Tensor] = []
    token = _losses.set(losses)
    try:
        yield losses
    finally:
        _losses.reset(token)
