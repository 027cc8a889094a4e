"""The hidden layers of a head."""

from collections.abc import Callable

import keras
import tensorflow as tf

from replayforge.api_schema.network import NetworkSpec
from replayforge.plugins.algorithm import Noise
from replayforge.workers.networks.batch_norm import BatchNormalization
from replayforge.workers.networks.layers import Dense, NoisyDense
from replayforge.workers.networks.module import Module

NewInitializer = Callable[[], keras.Initializer]
_EPSILON = 1e-5  # added to a layer's variance


def fan_in_uniform() -> keras.Initializer:
    """Uniform within 1 / sqrt(fan-in), as in PyTorch and the papers' code."""
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


class _UnitOrthogonal(keras.initializers.Orthogonal):
    def __call__(self, shape: tuple[int, ...], dtype: str | None = None) -> tf.Tensor:
        return tf.math.l2_normalize(super().__call__(shape, dtype), axis=0)


class Body(Module):
    """Each layer is dense, normalised and activated. With `noisy_sigma`, the last is noisy."""

    def __init__(
        self,
        spec: NetworkSpec,
        noisy_sigma: float | None = None,
        initializer: NewInitializer = fan_in_uniform,
    ) -> None:
        super().__init__()
        self._activation = getattr(tf.nn, spec.activation)
        self._input_norm = self._new_norm(spec) if spec.normalization == "batch" else None
        self._hidden: list[tuple[keras.Layer, keras.Layer | None]] = []
        for index, width in enumerate(spec.hidden, start=1):
            if noisy_sigma and index == len(spec.hidden):
                dense = NoisyDense(width, noisy_sigma)
            elif spec.unit_weights:
                on_sphere = {"kernel_constraint": keras.constraints.UnitNorm(axis=0)}
                dense = Dense(
                    width, use_bias=False, kernel_initializer=_UnitOrthogonal(), **on_sphere
                )
            else:
                dense = Dense(width, kernel_initializer=initializer())
            self._hidden.append((self.add(dense), self._new_norm(spec)))
            self.mixed_precision_layers.append(dense)

    def __call__(self, features: tf.Tensor, noise: Noise | None = None) -> tf.Tensor:
        if self._input_norm:
            features = self._input_norm(features)
        if not self._hidden:
            return tf.cast(features, tf.float32)
        return self.after_first(apply(self._hidden[0][0], features, noise), noise)

    @property
    def first(self) -> keras.Layer | None:
        """The first dense layer, if the inputs go straight into it."""
        return self._hidden[0][0] if self._hidden and not self._input_norm else None

    def after_first(self, outputs: tf.Tensor, noise: Noise | None = None) -> tf.Tensor:
        """The rest of the body, from the outputs of its first dense layer."""
        for index, (dense, norm) in enumerate(self._hidden):
            outputs = apply(dense, outputs, noise) if index else outputs
            outputs = self._activation(norm(outputs) if norm else outputs)
        return tf.cast(outputs, tf.float32)

    def _new_norm(self, spec: NetworkSpec) -> keras.Layer | None:
        if spec.normalization == "none":
            return None
        is_batch = spec.normalization == "batch"
        kind = BatchNormalization if is_batch else keras.layers.LayerNormalization
        return self.add(kind(epsilon=_EPSILON))


def apply(layer: keras.Layer, inputs: tf.Tensor, noise: Noise | None) -> tf.Tensor:
    if isinstance(layer, NoisyDense):
        assert noise
        return layer(inputs, noise.for_weights(inputs.shape[-1] + layer.units))
    return layer(inputs)
