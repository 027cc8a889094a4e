"""Action values in which the options of several choices depend on each other."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from replayforge.plugins.algorithm import Noise
from replayforge.workers.networks.heads import LINEAR, ActionValueHead, Mlp
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.actions import greedy
from replayforge.workers.ops.choices import Choices

_INITIAL_EFFECT = 0.3  # the standard deviation


class CoupledValues(NamedTuple):
    """The value of every action in N states. An action is `[N, A]`, with a 1 at each chosen option.

    Its value is the mean of its options' values, plus C couplings. A coupling sums the options'
    effects, and counts only past a threshold, as a shortfall or an overload does.
    """

    options: tf.Tensor  # [N, A]
    offsets: tf.Tensor  # [N, C]
    slopes: tf.Tensor  # [N, C]
    effects: tf.Tensor  # [A, C]
    choices: Choices

    def plus(self, options: tf.Tensor) -> "CoupledValues":
        return self._replace(options=self.options + options)

    def of(self, action: tf.Tensor) -> tf.Tensor:
        """`[N]`."""
        sums = self.offsets + tf.matmul(action, self.effects)
        alone = tf.reduce_sum(action * self.options, axis=1) / self.choices.count
        return alone + tf.reduce_sum(self.slopes * tf.nn.relu(sums), axis=1)

    def beside(self, action: tf.Tensor) -> tf.Tensor:
        """`[N, A]`: the value of `action` with each option in place of its choice's."""
        alone = self._swapped_sums(action, self.options[..., None])[..., 0] / self.choices.count
        sums = self.offsets[:, None] + self._swapped_sums(action, self.effects[None])
        return alone + tf.reduce_sum(self.slopes[:, None] * tf.nn.relu(sums), axis=2)

    def search(self, mask: tf.Tensor | None, starts: int) -> tf.Tensor:
        """The best legal action that hill climbing finds. It starts from each choice's best option
        alone, and from fixed random actions, so one state always gives one action."""
        choices, width = self.choices, self.choices.options

        def repeated(rows: tf.Tensor) -> tf.Tensor:
            return tf.reshape(tf.tile(rows, [1, starts]), [-1, rows.shape[1]])

        options, offsets, slopes = map(repeated, (self.options, self.offsets, self.slopes))
        values = self._replace(options=options, offsets=offsets, slopes=slopes)
        mask = None if mask is None else repeated(mask)
        is_first = (np.arange(starts) == 0)[:, None]
        random = np.random.default_rng(0).random((starts, width), np.float32)
        scores = tf.reshape(tf.where(is_first, self.options[:, None], random), [-1, width])
        action = tf.cast(choices.is_chosen(choices.greedy(scores, mask)), tf.float32)
        for _ in range(choices.count):
            best = tf.one_hot(greedy(values.beside(action), mask), width)
            action = best + action * (1 - choices.spread(choices.sum(best)))
        winner = tf.one_hot(greedy(tf.reshape(values.of(action), [-1, starts]), None), starts)
        return tf.reduce_sum(winner[..., None] * tf.reshape(action, [-1, starts, width]), axis=1)

    def _swapped_sums(self, action: tf.Tensor, per_option: tf.Tensor) -> tf.Tensor:
        """`[N, A, W]`: the sum over the chosen options, with each option in place of its own."""
        chosen = self.choices.sum(action[..., None] * per_option)
        others = tf.reduce_sum(chosen, axis=1, keepdims=True) - chosen
        return self.choices.spread(others) + per_option


class CoupledHead(Module):
    """The reward and the discounted future value have a network each. The future's targets are far
    noisier, and in one network they would drown the couplings."""

    def __init__(
        self, reward: ActionValueHead, future: ActionValueHead, choices: Choices, couplings: int
    ) -> None:
        self._reward, self._future, self._choices = reward, future, choices
        self._offsets = Mlp(LINEAR, couplings)
        self._slopes = ActionValueHead(LINEAR, couplings, width=1)  # so it follows the reward scale
        initializer = keras.initializers.RandomNormal(stddev=_INITIAL_EFFECT)
        self._effects = keras.Variable(initializer, [choices.options, couplings], "float32")
        super().__init__(reward, self._offsets, self._slopes, self._effects, future)

    def __call__(self, features: tf.Tensor, noise: Noise) -> CoupledValues:
        """Q: the reward and the future together."""
        return self.reward(self.embed(features, noise), noise).plus(self.future(features, noise))

    def embed(self, features: tf.Tensor, noise: Noise) -> tf.Tensor:
        return self._reward.embed(features, noise)

    def reward(self, embedding: tf.Tensor, noise: Noise) -> CoupledValues:
        slopes = self._slopes(embedding)[..., 0]
        return CoupledValues(
            self._reward.readout(embedding, noise)[..., 0],
            self._offsets(embedding),
            slopes * slopes.shape[1] ** -0.5,
            tf.convert_to_tensor(self._effects),
            self._choices,
        )

    def future(self, features: tf.Tensor, noise: Noise) -> tf.Tensor:
        """`[N, A]`. An action's future value is the mean of its options'."""
        return self._future(features, noise)[..., 0]
