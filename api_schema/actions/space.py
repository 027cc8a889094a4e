"""All that depends on an action space: sampling, encoding, decoding and masking."""

from abc import abstractmethod
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import getitem
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

from replayforge.api_schema.actions.structure import ActionArray, ActionPart, Path, dotted

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.random import Generator

    from replayforge.api_schema.actions.elements import Elements

ActionKind = Literal["discrete", "continuous", "multi_discrete", "mixed"]


class ActionSpace(BaseModel):
    """K choices and d amounts. A mask is one flat array of booleans, choice after choice.

    | kind             | K   | d   | one encoded action                  |
    | `discrete`       | 1   | 0   | int32 scalar                        |
    | `continuous`     | 0   | > 0 | float32 [d]                         |
    | `multi_discrete` | > 1 | 0   | int32 [K]                           |
    | `mixed`          | > 0 | > 0 | float32 [K + d], with indices first |
    """

    kind: ActionKind

    @property
    @abstractmethod
    def structure(self) -> ActionPart:
        """How the environment nests the choices and amounts."""

    @cached_property
    def arrays(self) -> dict[Path, ActionArray]:
        return dict(self.structure.arrays())

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """How many options each choice has."""
        return tuple(count for array in self.arrays.values() for count in array.options if count)

    @cached_property
    def amounts(self) -> int:
        """The number of continuous dimensions."""
        return sum(array.options.count(0) for array in self.arrays.values())

    @cached_property
    def mask_size(self) -> int:
        return sum(self.choices)

    @property
    def size(self) -> int:
        """The width of an action as a network's input: one-hot choices, and then the amounts."""
        return self.mask_size + self.amounts

    @property
    def maskable(self) -> bool:
        return bool(self.choices)

    @property
    def encoded_shape(self) -> tuple[int, ...]:
        """The shape of one encoded action, as in replay's `action` column."""
        return () if self.kind == "discrete" else (len(self.choices) + self.amounts,)

    @property
    def encoded_dtype(self) -> str:
        return "float32" if self.amounts else "int32"

    def sample(self, rng: "Generator", count: int, masks: "ndarray | None") -> "ndarray":
        """A batch of encoded actions, uniform over the legal ones."""
        import numpy as np

        columns = [self._elements.random_choices(rng, count, masks)] if self.choices else []
        columns.append(2 * rng.random((count, self.amounts), np.float32) - 1)
        return self._as_encoded(np.concatenate(columns, axis=1))

    def add_noise(
        self, actions: "ndarray", masks: "ndarray | None", rng: "Generator", noise: float
    ) -> "ndarray":
        """A noisy copy of an encoded batch. `noise` is the chance that a choice is made at random,
        and the standard deviation of an amount, as a fraction of half its range."""
        count, first_amount = len(actions), len(self.choices)
        noisy = actions.reshape(count, -1).astype("float64")
        if self.choices:
            if noise > 1:
                raise ValueError(
                    "with discrete actions, noise is the chance of a random action, so not "
                    f"{noise:g}"
                )
            random = self._elements.random_choices(rng, count, masks)
            is_replaced = rng.random(random.shape) < noise
            noisy[:, :first_amount][is_replaced] = random[is_replaced]
        moved = noisy[:, first_amount:] + rng.normal(0, noise, (count, self.amounts))
        noisy[:, first_amount:] = moved.clip(-1, 1)
        return self._as_encoded(noisy)

    def flatten(self, env_action: Any) -> "ndarray":
        """One action of the environment, with its arrays flattened and joined, for `encode`."""
        import numpy as np

        return np.concatenate([np.ravel(reduce(getitem, path, env_action)) for path in self.arrays])

    def encode(self, values: "ndarray") -> "ndarray":
        """Encodes a batch in the environment's units, whose arrays are flattened and joined.

        Amounts are clipped. An unknown option or a stray fraction raises `ValueError`.
        """
        elements, values = self._elements, values.reshape(-1, len(self._elements.low))
        rows, columns = (elements.is_whole & (values % 1 != 0)).nonzero()
        if len(rows):
            found = self._describe_value(columns[0], values[rows[0], columns[0]])
            raise ValueError(f"holds {found}, but should hold whole numbers")
        rows, columns = (elements.is_outside(values) & elements.is_choice).nonzero()
        if len(rows):
            column = columns[0]
            raise ValueError(
                f"holds {self._describe_value(column, values[rows[0], column])}, but the "
                f"environment's go from {elements.low[column]:.0f} to {elements.high[column]:.0f}"
            )
        return self._as_encoded(elements.encoded(values))

    def count_clipped(self, values: "ndarray") -> int:
        """How many actions `encode` would clip by more than a rounding error."""
        elements, values = self._elements, values.reshape(-1, len(self._elements.low))
        return int((elements.is_outside(values) & ~elements.is_choice).any(axis=1).sum())

    @property
    def exceeds_unit_range(self) -> bool:
        """Whether the space has amounts that can lie outside [-1, 1]."""
        elements = self._elements
        return bool((((elements.low < -1) | (elements.high > 1)) & ~elements.is_choice).any())

    def rescale(self, actions: Any, xp: Any) -> list[Any]:
        """An encoded batch as one batch for each of `arrays`, in its units, shape and dtype.

        `xp` is `numpy` or `tf.experimental.numpy`.
        """
        values, arrays = self._elements.values(actions, xp), self.arrays.values()
        spans = pairwise(accumulate((array.size for array in arrays), initial=0))
        return [
            xp.asarray(xp.reshape(values[:, start:end], (-1, *array.shape)), array.dtype)
            for array, (start, end) in zip(arrays, spans, strict=True)
        ]

    def decode(self, actions: "ndarray") -> list[Any]:
        """An encoded batch as a list of arguments for `env.step`."""
        import numpy as np

        columns = [
            # With `...`, an array without axes stays an array, as its Box requires.
            batch.tolist()
            if array.type == "discrete"
            else [batch[i, ...] for i in range(len(batch))]
            for array, batch in zip(self.arrays.values(), self.rescale(actions, np), strict=True)
        ]
        return [self.structure.assemble(iter(row)) for row in zip(*columns, strict=True)]

    def decode_batch(self, actions: "ndarray") -> Any:
        """An encoded batch as the argument for a vector environment's `step`."""
        import numpy as np

        return self.structure.assemble(iter(self.rescale(actions, np)))

    def sample_env_action(self, rng: "Generator", mask: "ndarray | None") -> Any:
        return self.decode(self.sample(rng, 1, mask))[0]

    def to_json(self, env_action: Any) -> Any:
        """One decoded action as plain numbers, lists and mappings."""
        if isinstance(env_action, dict):
            return {str(key): self.to_json(part) for key, part in env_action.items()}
        if isinstance(env_action, tuple):
            return [self.to_json(part) for part in env_action]
        return env_action if isinstance(env_action, int | str) else env_action.tolist()

    def allows(self, env_action: Any, mask: "ndarray | None") -> bool:
        """Whether one action, in the environment's form, is legal."""
        if mask is None:
            return True
        return bool(self.is_legal(self.encode(self.flatten(env_action)), mask[None]).all())

    def is_legal(self, actions: "ndarray", masks: "ndarray") -> "ndarray":
        """[B, K]: whether its mask allows the option that each choice of a batch takes."""
        import numpy as np

        indices = actions.reshape(-1, len(self._elements.low))[:, : len(self.choices)]
        return np.take_along_axis(masks, indices.astype(int) + self._elements.mask_starts, axis=1)

    def blocked_choice(self, mask: "ndarray") -> str | None:
        """The name of the first choice that a mask leaves no option."""
        import numpy as np

        has_option = np.logical_or.reduceat(mask, self._elements.mask_starts)
        if has_option.all():
            return None
        return self._element_name(self._elements.is_choice.nonzero()[0][has_option.argmin()])

    def describe_option(self, choice: int, index: int) -> str:
        """An option of a choice in the environment's terms, such as `3 as action.gear`."""
        element = self._elements.is_choice.nonzero()[0][choice]
        return self._describe_value(element, self._elements.low[element] + index)

    def _describe_value(self, element: int, value: float) -> str:
        name = self._element_name(element)
        return f"{value:.16g}" + ("" if name == "action" else f" as {name}")

    def _element_name(self, index: int) -> str:
        """Such as `action`, `action[2]` or `action.valves[0, 1]`."""
        import numpy as np

        for path, array in self.arrays.items():
            if index < array.size:
                place = [int(i) for i in np.unravel_index(index, array.shape)]
                return dotted("action", path) + (str(place) if place else "")
            index -= array.size
        raise IndexError(index)

    def _as_encoded(self, columns: "ndarray") -> "ndarray":
        return columns.reshape(-1, *self.encoded_shape).astype(self.encoded_dtype)

    @cached_property
    def _elements(self) -> "Elements":
        from replayforge.api_schema.actions.elements import Elements

        return Elements(list(self.arrays.values()))
