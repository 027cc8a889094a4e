"""Maths for each of an action's K choices, whose A options lie side by side on axis 1."""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, pairwise

import numpy as np
import tensorflow as tf

from replayforge.api_schema.actions import ActionSpace
from replayforge.plugins.algorithm import Noise
from replayforge.workers.ops.actions import mask_values


class Choices:
    """`sizes` has the number of options of each choice. A mask is `[N, A]`, and `indices` hold one
    option of each choice, as `[N, K]` or, for one choice, `[N]`."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.count, self.options = len(sizes), sum(sizes)
        self._runs = [(len(list(run)), size) for size, run in groupby(sizes)]
        self._choice_of_option = np.repeat(np.arange(self.count, dtype=np.int32), sizes)
        self._index_of_option = np.array([i for size in sizes for i in range(size)], np.int32)

    def sum(self, per_option: tf.Tensor) -> tf.Tensor:
        """From `[N, A, ...]` to `[N, K, ...]`."""
        return self._reduce(tf.reduce_sum, per_option)

    def max(self, values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """`[N, K]`: the value of each choice's best legal option."""
        return self._reduce(tf.reduce_max, mask_values(values, mask))

    def greedy(self, values: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """`[N, K]`: the index of each choice's best legal option."""
        return self._reduce(_argmax, mask_values(values, mask))

    def epsilon_greedy(
        self, values: tf.Tensor, mask: tf.Tensor | None, epsilon: tf.Tensor, noise: Noise
    ) -> tf.Tensor:
        """Each choice is random with probability `epsilon`, whatever the others do. So an option
        is tried as often as in a task with one choice, and mostly beside greedy ones."""
        is_random = self.spread(noise.uniform(self.count)) < epsilon[:, None]
        return self.greedy(tf.where(is_random, noise.uniform(self.options), values), mask)

    def log_softmax(self, logits: tf.Tensor, mask: tf.Tensor | None) -> tf.Tensor:
        """`[N, A]` log probabilities within each choice. An illegal option's is hugely negative."""
        legal = mask_values(logits, mask)
        shifted = legal - self.spread(tf.stop_gradient(self.max(legal, None)))
        return shifted - self.spread(tf.math.log(self.sum(tf.exp(shifted))))

    def has_legal(self, mask: tf.Tensor) -> tf.Tensor:
        """`[N, K]`: whether each choice has a legal option."""
        return self._reduce(tf.reduce_any, mask)

    def at_least_one_legal(self, mask: tf.Tensor | None) -> tf.Tensor | None:
        """Allows every option of a choice that has no legal one, where a loss could be NaN."""
        return None if mask is None else mask | ~self.spread(self.has_legal(mask))

    def is_chosen(self, indices: tf.Tensor) -> tf.Tensor:
        """`[N, A]`, true at one option of each choice."""
        return tf.equal(self.spread(tf.reshape(indices, [-1, self.count])), self._index_of_option)

    def spread(self, per_choice: tf.Tensor) -> tf.Tensor:
        """From `[N, K, ...]` to a tensor that broadcasts to `[N, A, ...]`."""
        if self.count == 1:
            return per_choice
        return tf.gather(per_choice, self._choice_of_option, axis=1)

    def _reduce(self, reduce: Callable[..., tf.Tensor], per_option: tf.Tensor) -> tf.Tensor:
        """Neighbouring choices of one size share an operation, which keeps the graph small."""
        if self.count == 1:
            return tf.expand_dims(reduce(per_option, axis=1), 1)
        blocks = [per_option]
        if len(self._runs) > 1:  # slices, since LiteRT cannot split a mask
            edges = accumulate((count * size for count, size in self._runs), initial=0)
            blocks = [per_option[:, start:stop] for start, stop in pairwise(edges)]
        reduced = [
            reduce(tf.reshape(block, [-1, *run, *per_option.shape[2:]]), axis=2)
            for block, run in zip(blocks, self._runs, strict=True)
        ]
        return tf.concat(reduced, axis=1)


def split_action(
    action: tf.Tensor, space: ActionSpace
) -> tuple[tf.Tensor | None, tf.Tensor | None]:
    """The int32 indices and the `[N, d]` amounts of encoded actions. None for a missing part."""
    if not space.choices:
        return None, action
    if not space.amounts:
        return action, None
    indices, amounts = tf.split(action, [len(space.choices), space.amounts], axis=1)
    return tf.cast(indices, tf.int32), amounts


def join_action(
    indices: tf.Tensor | None, amounts: tf.Tensor | None, space: ActionSpace
) -> tf.Tensor:
    """The inverse of `split_action`."""
    if indices is None:
        return amounts
    if amounts is None:
        return tf.reshape(indices, [-1, *space.encoded_shape])
    return tf.concat([tf.cast(indices, tf.float32), amounts], axis=1)


def as_network_input(action: tf.Tensor, space: ActionSpace) -> tf.Tensor:
    """`[N, A + d]` floats: each choice one-hot, and then the amounts."""
    indices, amounts = split_action(action, space)
    if indices is None:
        return amounts
    one_hots = tf.cast(Choices(space.choices).is_chosen(indices), tf.float32)
    return one_hots if amounts is None else tf.concat([one_hots, amounts], axis=1)


def _argmax(values: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.argmax(values, axis, output_type=tf.int32)
