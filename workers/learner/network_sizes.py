"""Measures networks that hold a user's code, whose size cannot be worked out from the spec."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from replayforge.api_schema.agents.sizes import Networks, Size
from replayforge.plugins.algorithm import Objective
from replayforge.workers.algorithms.agent import Agent
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.networks.private_apis import watching_eager_ops
from replayforge.workers.ops.noise import SeededNoise
from replayforge.workers.ops.window import Window
from replayforge.workers.probe.network_memory import TooManyWeights

_MATMUL_OPS = ("MatMul", "BatchMatMul", "Einsum", "Conv", "DepthwiseConv")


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


def weights_of(agent: Agent, acting: Collection[str]) -> Networks:
    """Each network's size. `acting` names the variables that the policy reads."""
    trained = {name for objective in agent.objectives for name in objective.trains}
    read = {id(variable) for name, variable in agent.variables().items() if name in acting}
    return {
        name: Size(
            weights=_float32_count(network.weights),
            trained=_float32_count([w for w in network.weights if w.trainable and name in trained]),
            largest_layer=max((_float32_count([w]) for w in network.weights), default=0),
            acting=_float32_count([w for w in network.weights if id(w) in read]),
        )
        for name, network in agent.networks.items()
    }


def activations_of(agent: Agent, builder: AgentBuilder) -> Size:
    """The activations of one trained step, in the objective that keeps the most for backprop."""
    window = builder.blank_window()
    sizes = (_activations(agent, objective, window) for objective in agent.objectives)
    largest = max(sizes, key=lambda size: size.activations)
    return largest.batched(1 / window.size)


def _activations(agent: Agent, objective: Objective, window: Window) -> Size:
    """The outputs of the matmuls and convolutions that the loss's gradient passes through."""
    outputs: list[tf.Tensor] = []

    def record(op_type: str, results: Sequence[tf.Tensor]) -> None:
        if op_type.startswith(_MATMUL_OPS):
            outputs.extend(results)

    noise = SeededNoise(tf.zeros(2, tf.int64), window.size, tf.constant(0), 1)
    networks = [agent.networks[name] for name in objective.trains]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([w.value for network in networks for w in network.weights if w.trainable])
        with watching_eager_ops(record):
            loss = agent.loss(objective, window, noise).steps
    counts = [output.shape.num_elements() for output in outputs]
    gradients = tape.gradient(loss, outputs)
    kept = (count for count, x in zip(counts, gradients, strict=True) if x is not None)
    return Size(activations=sum(kept), widest=max(counts, default=0))


def _float32_count(weights: Sequence[keras.Variable]) -> int:
    """The weights' size, in units of one float32."""
    return sum(math.prod(w.shape) * tf.as_dtype(w.dtype).size for w in weights) // 4
