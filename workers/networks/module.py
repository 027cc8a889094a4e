"""A group of Keras layers that is trained, copied and saved as one."""

from collections.abc import Iterator
from typing import Any

import keras

from replayforge.workers.networks.private_apis import flatten_layers


class Module:
    """Like `tf.Module`, a plain container, so its methods may take windows and noise."""

    def __init__(self, *parts: "Module | keras.Layer | keras.Variable") -> None:
        self._parts = list(parts)
        self.mixed_precision_layers: list[keras.Layer] = []  # its layers that may use bfloat16

    def add(self, part: "Module | keras.Layer | keras.Variable") -> Any:
        self._parts.append(part)
        return part

    def descendants(self) -> Iterator["Module | keras.Layer | keras.Variable"]:
        """This module, and every module, layer and variable in it, depth first."""
        yield self
        for part in self._parts:
            yield from part.descendants() if isinstance(part, Module) else [part]

    def layers(self) -> list[keras.Layer]:
        """Every Keras layer, nested ones included."""
        outer = [part for part in self.descendants() if isinstance(part, keras.Layer)]
        return [layer for part in outer for layer in flatten_layers(part)]

    def scale_outputs(self, factor: float) -> None:
        """Multiplies the outputs of a module that ends in a linear layer."""
        for weight in self.layers()[-1].weights:
            weight.assign(weight.numpy() * factor)

    @property
    def weights(self) -> list[keras.Variable]:
        """In the order that checkpoints number them. A layer has none until its first call."""
        nested = ([p] if isinstance(p, keras.Variable) else p.weights for p in self._parts)
        return [variable for weights in nested for variable in weights]
