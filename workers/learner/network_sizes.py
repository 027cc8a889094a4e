"""Measures networks that hold a user's code, whose size no spec can tell."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

from replayforge.api_schema.agents.sizes import Networks, Size
from replayforge.workers.algorithms.base import Algorithm, Objective
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.ops.noise import SeededNoise
from replayforge.workers.ops.window import Window
from replayforge.workers.probe.network_memory import TooManyWeights

_PRODUCTS = ("MatMul", "BatchMatMul", "Einsum", "Conv", "DepthwiseConv")


@contextmanager
def weights_at_most(limit: float) -> Iterator[None]:
    """Raises `TooManyWeights` before the variable that would pass the limit is allocated."""
    count = 0

    def create(next_creator: Callable[..., tf.Variable], **settings: Any) -> tf.Variable:
        nonlocal count
        count += tf.TensorShape(settings.get("shape")).num_elements() or 0
        if count > limit:
            raise TooManyWeights
        return next_creator(**settings)

    with tf.variable_creator_scope(create):
        yield


def weights_of(algorithm: Algorithm, acting: Collection[str]) -> Networks:
    """`acting`: the names of the variables that the policy reads."""
    trained = {name for objective in algorithm.objectives for name in objective.trains}
    read = {id(variable) for name, variable in algorithm.variables().items() if name in acting}
    return {
        name: Size(
            weights=_numbers(network.weights),
            trained=_numbers([w for w in network.weights if w.trainable and name in trained]),
            acting=_numbers([w for w in network.weights if id(w) in read]),
        )
        for name, network in algorithm.networks.items()
    }


def activations_of(algorithm: Algorithm, builder: AgentBuilder) -> Size:
    """For each trained step, in the objective that keeps the most."""
    window = builder.window(tf.nest.map_structure(tf.constant, builder.blank_windows(1)))
    sizes = (_activations(algorithm, objective, window) for objective in algorithm.objectives)
    most = max(sizes, key=lambda size: size.activations)
    return most.batched(1 / window.size)


def _activations(algorithm: Algorithm, objective: Objective, window: Window) -> Size:
    """The outputs of the products and convolutions that the loss's gradient passes through."""
    outputs: list[tf.Tensor] = []

    def note(
        operation: str | bytes, _inputs: Any, _attributes: Any, results: Any, *_: Any, **__: Any
    ) -> None:
        if tf.compat.as_str(operation).startswith(_PRODUCTS) and tf.executing_eagerly():
            outputs.extend(results)

    noise = SeededNoise(tf.zeros(2, tf.int64), window.size, tf.constant(0), 1)
    networks = [algorithm.networks[name] for name in objective.trains]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([w.value for network in networks for w in network.weights if w.trainable])
        op_callbacks.add_op_callback(note)
        try:
            loss = objective.loss(window, noise).steps
        finally:
            op_callbacks.remove_op_callback(note)
    counts = [output.shape.num_elements() for output in outputs]
    gradients = tape.gradient(loss, outputs)
    kept = (count for count, x in zip(counts, gradients, strict=True) if x is not None)
    return Size(activations=sum(kept), widest=max(counts, default=0))


def _numbers(weights: Sequence[keras.Variable]) -> int:
    """In float32's four bytes."""
    return sum(math.prod(w.shape) * tf.as_dtype(w.dtype).size for w in weights) // 4
