"""A group of Keras layers that is trained, copied and saved as one."""

from collections.abc import Iterator
from typing import Any

import keras


class Module:
    """Unlike a Keras layer, its methods may take windows and noise as well as tensors."""

    def __init__(self, *parts: "Module | keras.Layer | keras.Variable") -> None:
        self._parts = list(parts)
        self.hidden_layers: list[keras.Layer] = []  # those of its own that may round to bfloat16

    def own(self, part: "Module | keras.Layer | keras.Variable") -> Any:
        self._parts.append(part)
        return part

    def walk(self) -> Iterator["Module | keras.Layer | keras.Variable"]:
        """Itself, and every part below it."""
        yield self
        for part in self._parts:
            yield from part.walk() if isinstance(part, Module) else [part]

    def layers(self) -> list[keras.Layer]:
        """Every Keras layer, however deep within another."""
        outer = [part for part in self.walk() if isinstance(part, keras.Layer)]
        return [layer for part in outer for layer in part._flatten_layers()]

    @property
    def weights(self) -> list[keras.Variable]:
        """In a fixed order. A layer has none until its first call."""
        nested = ([p] if isinstance(p, keras.Variable) else p.weights for p in self._parts)
        return [variable for weights in nested for variable in weights]
