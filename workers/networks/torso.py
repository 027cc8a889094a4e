"""Encoder and core: from observations to the features that a head reads."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import keras
import tensorflow as tf

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.network import NetworkSpec
from replayforge.workers.networks import training_mode
from replayforge.workers.networks.cell import Cell
from replayforge.workers.networks.encoder import Encoder
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.choices import as_network_input
from replayforge.workers.ops.window import Window

Features = Callable[[int], tf.Tensor]  # [N, F], that many steps ahead of each trained step


class PolicyInput(NamedTuple):
    """What a torso reads for one step of acting."""

    frames: list[tf.Tensor]  # per leaf, [B, frame_stack, ...]
    previous_reward: tf.Tensor | None  # [B]
    state: tf.Tensor | None  # [B, state_size]


class Torso(Module):
    """A feed-forward torso, which is the encoder alone."""

    state_size = 0
    sees_reward = False

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.encoder = encoder

    def step(self, policy_input: PolicyInput) -> tuple[tf.Tensor, tf.Tensor | None]:
        """`[B, F]` features, and the cell's new state."""
        return self.encoder(policy_input.frames), None

    def next_state(self, core_state: tf.Tensor | None, action: tf.Tensor) -> tf.Tensor | None:
        """The recurrent state for the next step, once the action is chosen."""
        return None

    def unroll(self, window: Window) -> Features:
        """The features of a window's trained steps, and of the steps after them."""
        start, length = window.shape.burn_in, window.shape.length

        @cache
        def features(ahead: int) -> tf.Tensor:
            if not ahead:
                return self._encode(window, start, length)
            with training_mode.inference():  # later steps only make targets
                return self._encode(window, start + ahead, length)

        return features

    def _encode(self, window: Window, start: int, count: int) -> tf.Tensor:
        """`[B x count, F]`. In training mode the encoder gets real rows in place of the padding,
        which repeats an episode's last row and would skew batch statistics."""
        frames = window.frames(start, count)
        if count == 1 or not any(map(training_mode.is_training, self.encoder.layers())):
            return self.encoder(frames)
        advances = tf.cast(window.rows["advances"][:, start : start + count - 1], tf.int32)
        real = 1 + tf.reduce_sum(advances, axis=1, keepdims=True)  # [B, 1]
        first, steps = count * tf.range(window.batch_size)[:, None], tf.range(count)
        sources = tf.reshape(first + steps % real, [-1])
        features = self.encoder([tf.gather(leaf, sources) for leaf in frames])
        return tf.gather(features, tf.reshape(first + tf.minimum(steps, real - 1), [-1]))


class RecurrentTorso(Torso):
    """An encoder and an RNN cell. The features are the cell's output and, as a skip connection,
    the cell's input. The state is the cell's state, followed by the previous action."""

    reward_input: Callable[[tf.Tensor], tf.Tensor] = staticmethod(tf.identity)  # may scale it

    def __init__(self, encoder: Encoder, spec: NetworkSpec, environment: EnvironmentSpec) -> None:
        super().__init__(encoder)
        assert spec.recurrent
        self._embedding = self.add(keras.layers.Dense(spec.recurrent.units, activation="relu"))
        self._cell = self.add(Cell(spec.recurrent))
        self._action_space, self._action_size = environment.actions, environment.actions.size
        self._core_size = self._cell.state_size
        self.state_size = self._core_size + environment.actions.size
        self.sees_reward = spec.recurrent.sees_reward

    def step(self, policy_input: PolicyInput) -> tuple[tf.Tensor, tf.Tensor]:
        core_state, action = tf.split(
            policy_input.state, [self._core_size, self._action_size], axis=1
        )
        inputs = self._embed(
            self.encoder(policy_input.frames), action, policy_input.previous_reward
        )
        output, core_state = self._cell(inputs, core_state)
        return tf.concat([output, inputs], axis=-1), core_state

    def next_state(self, core_state: tf.Tensor | None, action: tf.Tensor) -> tf.Tensor:
        return tf.concat([core_state, as_network_input(action, self._action_space)], axis=-1)

    def unroll(self, window: Window) -> Features:
        rows, burn_in, state = window.rows, window.shape.burn_in, window.rows["state"]
        actions = tf.reshape(rows["action"], [-1, *self._action_space.encoded_shape])
        actions = as_network_input(actions, self._action_space)
        actions = tf.reshape(actions, [window.batch_size, -1, self._action_size])
        actions = tf.where(rows["first"][..., None], 0.0, actions)
        advances = tf.pad(rows["advances"], [[0, 0], [0, 1]])

        def run(start: int, stop: int, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            inputs = self._embed(
                self._encode(window, start, stop - start),
                tf.reshape(actions[:, start:stop], [-1, self._action_size]),
                tf.reshape(rows["reward"][:, start:stop], [-1]),
            )
            inputs = tf.reshape(inputs, [window.batch_size, stop - start, inputs.shape[-1]])
            outputs, state = self._scan(inputs, advances[:, start:stop], state)
            return tf.concat([outputs, inputs], axis=-1), state

        if burn_in:
            with training_mode.inference():
                state = tf.stop_gradient(run(0, burn_in, state)[1])
        features, _ = run(burn_in, window.shape.rows, state)  # [B, length + n, F]
        length = window.shape.length
        return lambda ahead: tf.reshape(features[:, ahead : ahead + length], [window.size, -1])

    def _scan(
        self, inputs: tf.Tensor, advances: tf.Tensor, state: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs the cell over time. Padding keeps the state, and so repeats the last real output."""

        def advance(carried: tuple[tf.Tensor, ...], row: tuple[tf.Tensor, ...]) -> tuple:
            with (
                training_mode.collecting_losses() as added
            ):  # a tensor leaves the loop only as its result
                output, state = self._cell(row[0], carried[1])
            return output, tf.where(row[1][:, None], state, carried[1]), sum(added, tf.zeros([]))

        by_time = (tf.transpose(inputs, [1, 0, 2]), tf.transpose(advances))
        start = (tf.zeros_like(inputs[:, 0]), state, tf.zeros([]))
        with self._cell.sequence(inputs[:, 0], state):
            outputs, states, losses = tf.scan(advance, by_time, start)
        training_mode.add_loss(tf.reduce_mean(losses))
        return tf.transpose(outputs, [1, 0, 2]), states[-1]

    def _embed(self, encoded: tf.Tensor, action: tf.Tensor, reward: tf.Tensor | None) -> tf.Tensor:
        parts = [encoded, action]
        if self.sees_reward:
            assert reward is not None
            reward = self.reward_input(reward)
            parts.append((tf.sign(reward) * tf.math.log(1 + tf.abs(reward)))[:, None])
        return self._embedding(tf.concat(parts, axis=-1))
