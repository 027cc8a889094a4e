"""From features to an algorithm's outputs."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from replayforge.api_schema.actions import ActionSpace
from replayforge.plugins.algorithm import Noise
from replayforge.workers.networks.layers import Dense, NoisyDense
from replayforge.workers.networks.module import Module


def _fan_in_uniform() -> keras.Initializer:
    """Uniform within 1 / sqrt(fan-in), as in PyTorch and the papers' code."""
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


class Mlp(Module):
    """ReLU layers and a linear output. With `noisy_sigma`, the last two layers are noisy."""

    def __init__(
        self,
        hidden: Sequence[int],
        outputs: int,
        noisy_sigma: float | None = None,
        initializer: Callable[[], keras.Initializer] = _fan_in_uniform,
        output_bias: bool = True,
    ) -> None:
        widths = [*hidden, outputs]
        self._layers = [
            NoisyDense(width, noisy_sigma)
            if noisy_sigma and index >= len(widths) - 2
            else Dense(
                width, use_bias=output_bias or index < len(hidden), kernel_initializer=initializer()
            )
            for index, width in enumerate(widths)
        ]
        super().__init__(*self._layers)
        self.mixed_precision_layers += self._layers[:-1]

    def __call__(self, features: tf.Tensor, noise: Noise | None = None) -> tf.Tensor:
        return self.readout(self.embed(features, noise), noise)

    def embed(self, features: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        """The activations of the last hidden layer."""
        for layer in self._layers[:-1]:
            features = tf.nn.relu(_apply(layer, features, noise))
        return tf.cast(features, tf.float32)

    def readout(self, embedding: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        return _apply(self._layers[-1], embedding, noise)


def _apply(layer: keras.Layer, inputs: tf.Tensor, noise: Noise | None) -> tf.Tensor:
    if isinstance(layer, NoisyDense):
        assert noise
        return layer(inputs, noise.for_weights(inputs.shape[-1] + layer.units))
    return layer(inputs)


class ActionValueHead(Mlp):
    """`[N, A, width]`: several outputs for each option of each choice."""

    def __init__(
        self,
        hidden: Sequence[int],
        actions: int,
        width: int,
        dueling: bool = False,
        noisy_sigma: float | None = None,
        initializer: Callable[[], keras.Initializer] = _fan_in_uniform,
    ) -> None:
        super().__init__(hidden, (actions + dueling) * width, noisy_sigma, initializer)
        self._shape = [-1, actions + dueling, width]
        self._dueling = dueling

    def readout(self, embedding: tf.Tensor, noise: Noise | None) -> tf.Tensor:
        outputs = tf.reshape(super().readout(embedding, noise), self._shape)
        if not self._dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - tf.reduce_mean(advantages, axis=1, keepdims=True)


class Critic(Module):
    """Q(s, a) for a continuous action, which is concatenated with the torso's features."""

    def __init__(self, hidden: Sequence[int]) -> None:
        self._layers = [
            Dense(width, kernel_initializer=_fan_in_uniform()) for width in [*hidden, 1]
        ]
        super().__init__(*self._layers)
        self.mixed_precision_layers += self._layers[:-1]

    def __call__(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """`[N]` for `[N, d]` actions, or `[N, K]` for `[N, K, d]`."""
        if action.shape.rank == 2:
            return self.readout(self.embed(features, action))
        first, width = self._layers[0], features.shape[-1]
        if not first.built:
            first.build((None, width + action.shape[-1]))
        # The features pass the first layer once, not once for each action.
        shared = tf.matmul(features, first.kernel[:width]) + first.bias
        per_action = tf.matmul(tf.reshape(action, [-1, action.shape[-1]]), first.kernel[width:])
        joined = shared[:, None] + tf.reshape(per_action, [-1, action.shape[1], first.units])
        outputs = tf.reshape(joined, [-1, first.units])
        for layer in self._layers[1:]:
            outputs = layer(tf.nn.relu(outputs))
        return tf.reshape(outputs, [-1, action.shape[1]])

    def embed(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The activations of the last hidden layer."""
        outputs = tf.concat([features, action], axis=-1)
        for layer in self._layers[:-1]:
            outputs = tf.nn.relu(layer(outputs))
        return tf.cast(outputs, tf.float32)

    def readout(self, embedding: tf.Tensor) -> tf.Tensor:
        return self._layers[-1](embedding)[:, 0]


class BranchingCritic(Module):
    """Q(s, a) for an action with choices. The amounts are inputs, and Q is one shared output plus
    the mean of the chosen options' outputs."""

    def __init__(self, hidden: Sequence[int], space: ActionSpace) -> None:
        self._head, self._space = ActionValueHead(hidden, 1 + space.mask_size, width=1), space
        super().__init__(self._head)

    def __call__(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """`[N]` for `[N, A + d]` actions: a weight for each option, and then the amounts. Weights
        are one-hot for an action that was taken. Probabilities give the exact expectation.
        `[N, S]` for `[N, S, A + d]`."""
        if action.shape.rank == 3:
            _, samples, width = action.shape
            values = self(tf.repeat(features, samples, axis=0), tf.reshape(action, [-1, width]))
            return tf.reshape(values, [-1, samples])
        weights, amounts = action[:, : self._space.mask_size], action[:, self._space.mask_size :]
        if self._space.amounts:
            features = tf.concat([features, amounts], axis=-1)
        outputs, count = self._head(features)[..., 0], len(self._space.choices)
        return outputs[:, 0] + tf.reduce_sum(weights * outputs[:, 1:], axis=1) / count


class TwinCritics(Module):
    def __init__(self, hidden: Sequence[int], space: ActionSpace) -> None:
        self.first, self.second = (
            BranchingCritic(hidden, space) if space.choices else Critic(hidden) for _ in range(2)
        )
        super().__init__(self.first, self.second)

    def __call__(self, features: tf.Tensor, action: tf.Tensor) -> list[tf.Tensor]:
        return [self.first(features, action), self.second(features, action)]
