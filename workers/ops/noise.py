"""The two sources of an algorithm's `Noise`: one for training, and one for acting."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
import tensorflow as tf

_WEIGHT_NOISE_BLOCK = 3072  # drawn at once for several layers: XLA compiles each draw slowly


class SeededNoise:
    """Noise for training. It depends only on the seed, the update and the row of the global batch,
    so neither the number of replicas nor a restart changes it."""

    def __init__(self, seed: tf.Tensor, rows: int, replica: tf.Tensor, replicas: int) -> None:
        self._seed = tf.cast(seed, tf.uint64)  # [2]: a hashed key, and the update
        self._rows = rows
        self._replica = replica
        self._replicas = replicas
        self._requests = 0
        self._spare: tf.Tensor | None = None  # normals for weights, drawn but not yet handed out

    def normal(self, size: int) -> tf.Tensor:
        return self._per_row(tf.raw_ops.StatelessRandomNormalV2, size)

    def uniform(self, size: int) -> tf.Tensor:
        return self._per_row(tf.raw_ops.StatelessRandomUniformV2, size)

    def for_weights(self, size: int) -> tf.Tensor:
        if self._spare is None or self._spare.shape[0] < size:
            self._spare = self._draw(
                tf.raw_ops.StatelessRandomNormalV2, max(size, _WEIGHT_NOISE_BLOCK)
            )
        taken, self._spare = self._spare[:size], self._spare[size:]
        return taken

    def _per_row(self, draw: Callable[..., tf.Tensor], size: int) -> tf.Tensor:
        # Drawn flat, because XLA orders its numbers by the shape.
        flat = self._draw(draw, self._replicas * self._rows * size)
        return tf.reshape(flat, [self._replicas, self._rows, size])[self._replica]

    def _draw(self, draw: Callable[..., tf.Tensor], count: int) -> tf.Tensor:
        """Each request of each update has 2**40 of the generator's counters to itself."""
        self._requests += 1
        counter = tf.stack([tf.constant(self._requests << 40, tf.uint64), self._seed[1]])
        philox = tf.random.Algorithm.PHILOX.value
        return draw(shape=[count], key=self._seed[:1], counter=counter, alg=philox)


class FedNoise:
    """Noise for acting, sliced from inputs that the actor feeds to the graph. Without inputs it
    gives zeros, as in evaluation. `used` counts how wide the inputs have to be."""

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


def normal_quantiles(count: int, size: int, seed: int = 0) -> tf.Tensor:
    """`[count, size]` constants in place of normal draws: the normal distribution's quantiles,
    shuffled in each column. A count of 1 gives zeros."""
    quantiles = [NormalDist().inv_cdf((index + 0.5) / count) for index in range(count)]
    columns = np.random.default_rng(seed).permuted(np.tile(quantiles, (size, 1)), axis=1)
    return tf.constant(columns.T, tf.float32)
