"""From the leaves of an observation to one vector of features."""

import keras
import tensorflow as tf

from replayforge._api_schema.environment import Environment, ObservationLeaf
from replayforge._workers.networks.module import Module
from replayforge._workers.networks.normalizer import Normalizer

_LARGE_IMAGE_SIDE = 36  # the least that the large stack of convolutions can take
_LARGE_CONVOLUTIONS = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # filters, kernel, stride: DQN's
_SMALL_CONVOLUTIONS = [(16, 3, 1)]  # MinAtar's


class Encoder(Module):
    def __init__(self, environment: Environment, normalizer: Normalizer | None) -> None:
        super().__init__()
        self._leaves = environment.observations
        self._normalizer = normalizer
        self._convolutions = {
            index: [
                self.own(keras.layers.Conv2D(*layer, activation="relu"))
                for layer in _convolutions_for(leaf)
            ]
            for index, leaf in enumerate(self._leaves)
            if leaf.kind == "image"
        }

    def __call__(self, frames: list[tf.Tensor]) -> tf.Tensor:
        """From `[N, frame_stack, ...]` per leaf to `[N, F]`."""
        return self._encode(frames, self._convolutions)

    def flatten(self, frames: list[tf.Tensor]) -> tf.Tensor:
        """The same without the convolutions, so it depends on no learnt layer."""
        return self._encode(frames, {})

    def _encode(self, frames: list[tf.Tensor], convolutions: dict[int, list]) -> tf.Tensor:
        parts = [self._normalizer(frames)] if self._normalizer else []
        for index, (leaf, stack) in enumerate(zip(self._leaves, frames, strict=True)):
            if leaf.kind == "categorical":
                parts.append(_one_hot(leaf, stack))
            elif leaf.kind == "image":
                features = tf.cast(channels_last(leaf, stack), tf.float32) * leaf.scale
                for convolution in convolutions.get(index, []):
                    features = convolution(features)
                parts.append(features)
            elif not self._normalizer:
                parts.append(tf.cast(stack, tf.float32) * leaf.scale)
        return tf.concat([tf.reshape(x, [-1, x.shape[1:].num_elements()]) for x in parts], axis=-1)


def channels_last(leaf: ObservationLeaf, stack: tf.Tensor) -> tf.Tensor:
    """`[N, height, width, channels]`, with stacked frames folded into the channels."""
    height, width = _sides(leaf)
    channels = 1 if leaf.channels_first or len(leaf.shape) == 2 else leaf.shape[-1]
    planes = stack.shape[1:].num_elements() // (height * width * channels)
    split = tf.reshape(stack, [-1, planes, height * width, channels])
    return tf.reshape(tf.transpose(split, [0, 2, 1, 3]), [-1, height, width, planes * channels])


def _sides(leaf: ObservationLeaf) -> list[int]:
    return leaf.shape[-2:] if leaf.channels_first or len(leaf.shape) == 2 else leaf.shape[-3:-1]


def _convolutions_for(leaf: ObservationLeaf) -> list[tuple[int, int, int]]:
    return _LARGE_CONVOLUTIONS if min(_sides(leaf)) >= _LARGE_IMAGE_SIDE else _SMALL_CONVOLUTIONS


def _one_hot(leaf: ObservationLeaf, stack: tf.Tensor) -> tf.Tensor:
    owners = [element for element, size in enumerate(leaf.sizes) for _ in range(size)]
    spans = zip(leaf.starts, leaf.sizes, strict=True)
    values = [value for start, size in spans for value in range(start, start + size)]
    elements = tf.reshape(stack, [-1, stack.shape[1], leaf.size])
    if leaf.size > 1:
        elements = tf.gather(elements, owners, axis=2)
    return tf.cast(tf.equal(elements, values), tf.float32)
