"""Builds a spec's algorithm, and knows the shapes of what it trains on."""

import importlib
import math

import keras
import numpy as np
import tensorflow as tf

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.workers import algorithms
from replayforge.workers.algorithms.base import Algorithm
from replayforge.workers.learner import user_layers
from replayforge.workers.networks.linear import Convolution, Dense, NoisyDense, cpu_product
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.noise import FedNoise
from replayforge.workers.ops.window import Clock, Window
from replayforge.workers.replay.calls import pixels_per_step, updates_per_call
from replayforge.workers.replay.chunk import Columns, allocate, row_schema
from replayforge.workers.replay.sampler import added_columns
from replayforge.workers.replay.store import RowStore, WindowShape
from replayforge.workers.runtime.context import derive_seed

_MOST_PIXELS_AS_PATCHES = 2**21  # in a batch; their patches take up to 36 bytes for each


class AgentBuilder:
    def __init__(self, spec: ExperimentSpec, environment: EnvironmentSpec) -> None:
        self.spec = spec
        self.environment = environment
        self.shape = WindowShape.of(spec)
        self.schema = row_schema(environment, spec.agent.network.core_state_size)
        self._pixels_per_step = pixels_per_step(spec, environment)

    def blank_windows(self, count: int) -> Columns:
        rows = RowStore(self.schema, capacity=1).windows(np.zeros(count, np.int64), self.shape)
        return rows | allocate(added_columns(self.spec, self.environment), count)

    def window(self, rows: dict[str, tf.Tensor], clock: Clock | None = None) -> Window:
        clock = clock or Clock(*tf.zeros(2, tf.int64))
        return Window(rows, self.shape, self.spec.agent, clock)

    def blank_window(self) -> Window:
        return self.window(tf.nest.map_structure(tf.constant, self.blank_windows(1)))

    def build(self) -> Algorithm:
        """With its initial weights, which depend on the run's seed alone."""
        keras.utils.set_random_seed(derive_seed(self.spec.seed, Role.LEARNER))
        module, _, name = self.spec.agent.algorithm.partition(":")
        make = getattr(importlib.import_module(f"{algorithms.__name__}.{module}"), name)
        algorithm: Algorithm = make(self.spec.agent, self.environment)
        window, has_own_code = self.blank_window(), self.spec.agent.has_own_code
        if has_own_code:
            user_layers.adopt(algorithm)
        for objective in algorithm.objectives:  # layers make their weights at their first call
            objective.loss(window, FedNoise(window.size, {}))
        if has_own_code:
            user_layers.prepare(algorithm, window)
        followed = {link.target: link.source for link in algorithm.targets}
        for name, origin in followed.items():
            while origin in followed:
                origin = followed[origin]
            source, target = algorithm.networks[origin], algorithm.networks[name]
            for leader, follower in zip(source.weights, target.weights, strict=True):
                follower.assign(leader.numpy())
        return algorithm

    def build_for_training(self) -> Algorithm:
        """With the same weights, and the arithmetic that the spec and its devices call for."""
        algorithm, learner = self.build(), self.spec.learner
        products: tuple[type[keras.Layer], ...] = ()
        if self.uses_xla(algorithm) and not tf.config.get_visible_devices("GPU"):
            pixels = self._pixels_per_step * self.shape.rows * self.spec.agent.batch_size
            products = (Dense, NoisyDense, *[Convolution] * (pixels <= _MOST_PIXELS_AS_PATCHES))
        for part in Module(*algorithm.networks.values()).walk():
            if isinstance(part, Module) and learner.precision == "bfloat16":
                for layer in part.hidden_layers:
                    layer.dtype_policy = "mixed_bfloat16"
            if isinstance(part, products):
                part.product = cpu_product
        return algorithm

    def uses_xla(self, algorithm: Algorithm) -> bool:
        return self.spec.learner.jit_compile and not self.synchronizes(algorithm)

    def synchronizes(self, algorithm: Algorithm) -> bool:
        """Whether a layer sums over the replicas by itself, which no compiled piece can hold."""
        layers = user_layers.layers_of(algorithm)
        is_shared = tf.distribute.get_strategy().num_replicas_in_sync > 1
        return is_shared and any(getattr(layer, "synchronized", False) for layer in layers)

    def may_convolve(self, algorithm: Algorithm) -> bool:
        """Whether its updates may hold convolutions that are not written as matrix products."""
        layers = user_layers.layers_of(algorithm)
        return bool(self.spec.agent.has_own_code and self._pixels_per_step) or any(
            hasattr(layer, "kernel_size") and not getattr(layer, "product", None)
            for layer in layers
        )

    def updates_per_call(self, algorithm: Algorithm) -> int:
        trained = [algorithm.networks[name] for o in algorithm.objectives for name in o.trains]
        weights = sum(math.prod(v.shape) for network in trained for v in network.weights)
        window_bytes = sum(column.nbytes for column in self.blank_windows(1).values())
        return updates_per_call(self.spec, weights, self._pixels_per_step, window_bytes)
