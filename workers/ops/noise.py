"""Randomness for algorithms, which never draw their own."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Protocol

import numpy as np
import tensorflow as tf


class Noise(Protocol):
    """Each request gives fresh numbers."""

    def normal(self, size: int) -> tf.Tensor:
        """`[N, size]`: independent for each row."""

    def uniform(self, size: int) -> tf.Tensor:
        """`[N, size]`, in [0, 1)."""

    def for_weights(self, size: int) -> tf.Tensor:
        """Normal noise that perturbs a layer: `[size]` for all rows, or `[N, size]`."""


class SeededNoise:
    """For training. It depends on the seed, the update and the row of the global batch alone,
    so neither the number of replicas nor a restart changes it."""

    def __init__(self, seed: tf.Tensor, rows: int, replica: tf.Tensor, replicas: int) -> None:
        self._seed = seed  # [2]
        self._rows = rows
        self._replica = replica
        self._replicas = replicas
        self._requests = 0

    def normal(self, size: int) -> tf.Tensor:
        return self._per_row(tf.random.stateless_normal, size)

    def uniform(self, size: int) -> tf.Tensor:
        return self._per_row(tf.random.stateless_uniform, size)

    def for_weights(self, size: int) -> tf.Tensor:
        return tf.random.stateless_normal([size], self._next_seed(), alg="philox")

    def _per_row(self, draw: Callable[..., tf.Tensor], size: int) -> tf.Tensor:
        # Drawn flat, because XLA orders its numbers by the shape.
        flat = draw([self._replicas * self._rows * size], self._next_seed(), alg="philox")
        return tf.reshape(flat, [self._replicas, self._rows, size])[self._replica]

    def _next_seed(self) -> tf.Tensor:
        self._requests += 1
        return self._seed + tf.constant([self._requests, 0], tf.int64)


class FedNoise:
    """For acting: slices of the graph's inputs. Without inputs it gives zeros, which is how a
    policy is evaluated, and counts how wide the inputs have to be."""

    def __init__(self, rows: tf.Tensor, pools: dict[str, tf.Tensor]) -> None:
        self._rows = rows
        self._pools = pools
        self.used = {"normal": 0, "uniform": 0}

    def normal(self, size: int) -> tf.Tensor:
        return self._take("normal", size)

    def uniform(self, size: int) -> tf.Tensor:
        return self._take("uniform", size)

    def for_weights(self, size: int) -> tf.Tensor:
        return self.normal(size)  # each environment explores in its own way

    def _take(self, pool: str, size: int) -> tf.Tensor:
        start = self.used[pool]
        self.used[pool] += size
        if pool not in self._pools:
            return tf.zeros([self._rows, size])
        return self._pools[pool][:, start : start + size]


def even_normals(count: int, size: int, seed: int = 0) -> tf.Tensor:
    """`[count, size]` constants that stand in for normal draws: its quantiles, shuffled in each
    column. A count of 1 gives zeros."""
    quantiles = [NormalDist().inv_cdf((index + 0.5) / count) for index in range(count)]
    columns = np.random.default_rng(seed).permuted(np.tile(quantiles, (size, 1)), axis=1)
    return tf.constant(columns.T, tf.float32)
