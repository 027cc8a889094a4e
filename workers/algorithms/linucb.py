"""Neural LinUCB: LinUCB (Li et al., 2010) on learnt features (Riquelme et al., 2018)."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from replayforge.api_schema.agents.linucb import LinUcbOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.workers.algorithms.base import (
    Accumulation,
    Algorithm,
    Exploration,
    Loss,
    Objective,
)
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.actions import epsilon_greedy, mask_values, pick
from replayforge.workers.ops.noise import FedNoise, Noise
from replayforge.workers.ops.window import Clock, Window
from replayforge.workers.runtime.errors import EnvironmentMismatch

_MAX_MATRIX_ENTRIES = 2**24
_RELATIVE_JITTER = 1e-12  # keeps a tiny ridge above the rounding of a large matrix


class RidgeRegression(Module):
    """One for each arm, summed in float64. A policy reads only the float32 solution."""

    def __init__(
        self, options: LinUcbOptions, arms: int, encode: Callable[[Window], tf.Tensor]
    ) -> None:
        super().__init__()
        self._options = options
        self._arms = arms
        self._encode = encode

    def build(self, width: int) -> None:
        def zeros(*shape: int, dtype: str = "float32") -> keras.Variable:
            return self.own(keras.Variable("zeros", shape, dtype, trainable=False))

        if self._arms * width**2 > _MAX_MATRIX_ENTRIES:
            raise EnvironmentMismatch(
                f"{self._arms} arms with {width} features each need more than "
                f"{_MAX_MATRIX_ENTRIES} matrix entries; end agent.network.hidden in a narrow layer"
            )
        if not self.weights:
            # Sums of [features, reward, 1] times itself: A, b and the count, in one matrix.
            self.moments = zeros(self._arms, width + 2, width + 2, dtype="float64")
            self.coefficients = zeros(self._arms, width)
            self.whitening = zeros(self._arms, width, width)  # the Cholesky factor's inverse
            self.steps = zeros(1)

    def measure(self, window: Window) -> tf.Tensor:
        columns = [self._encode(window), window.reward[:, None], tf.ones([window.size, 1])]
        rows = tf.cast(tf.where(window.acts()[:, None], tf.concat(columns, -1), 0.0), tf.float64)
        arms = tf.one_hot(window.action, self._arms, dtype=tf.float64)
        return tf.einsum("na,ni,nj->aij", arms, rows, rows)

    def absorb(self, measured: tf.Tensor) -> None:
        moments = self._options.forgetting * self.moments + measured
        gram, rewards = moments[:, :-2, :-2], moments[:, :-2, -2:-1]
        ridge = self._options.ridge + _RELATIVE_JITTER * tf.linalg.trace(gram)
        identity = tf.eye(gram.shape[-1], batch_shape=[self._arms], dtype=tf.float64)
        factor = tf.linalg.cholesky(gram + ridge[:, None, None] * identity)
        whitening = tf.linalg.triangular_solve(factor, identity)
        coefficients = tf.matmul(whitening, whitening @ rewards, transpose_a=True)[..., 0]
        self.moments.assign(moments)
        self.coefficients.assign(tf.cast(coefficients, tf.float32))
        self.whitening.assign(tf.cast(whitening, tf.float32))
        self.steps.assign(self.steps + tf.cast(tf.reduce_sum(measured[:, -1, -1]), tf.float32))

    def predict(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`[B, A]` means and widths. A width is a norm, so its square cannot round below 0."""
        width = features.shape[-1]
        whitened = tf.matmul(features, tf.reshape(self.whitening, [-1, width]), transpose_b=True)
        squares = tf.reduce_sum(tf.square(tf.reshape(whitened, [-1, self._arms, width])), axis=-1)
        return tf.matmul(features, self.coefficients.value, transpose_b=True), tf.sqrt(squares)


class NeuralLinUcb(Algorithm):
    """First the encoder learns to predict rewards from replay. Then it is frozen, and the
    regressions start from zero on the steps that come after."""

    options: LinUcbOptions

    def __init__(self, options: LinUcbOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment)
        arms = environment.actions.size
        self.torso = self.new_torso()
        # The regressions have no intercept, so the features must learn to do without one.
        self.head = Mlp(options.network.hidden, arms, output_bias=False)
        self.regression = RidgeRegression(options, arms, self.encode)
        self.networks |= {"encoder": Module(self.torso, self.head), "regression": self.regression}

        def is_learning(clock: Clock) -> tf.Tensor:
            return clock.updates < options.encoder_updates

        self.objectives = [Objective("loss", self.reward_loss, ["encoder"], is_learning)]
        self.accumulations = [
            *(each._replace(when=is_learning) for each in self.accumulations),
            Accumulation(self.regression, lambda clock: ~is_learning(clock), from_queue=True),
        ]

    def encode(self, window: Window) -> tf.Tensor:
        return self.head.embed(self.torso.unroll(window)(0), FedNoise(window.size, {}))

    def reward_loss(self, window: Window, noise: Noise) -> Loss:
        features = self.encode(window)
        self.regression.build(features.shape[-1])
        predicted = pick(self.head.read(features, noise)[..., None], window.action)[:, 0]
        metrics = {"value": predicted / self.options.reward_scale}
        return Loss(tf.square(predicted - window.reward), metrics=metrics)

    def epsilon(self, env_steps: int, updates: int, ranks: np.ndarray) -> float:
        return self.options.epsilon if updates <= self.options.encoder_updates else 0.0

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        options, embedding = self.options, self.head.embed(features, noise)
        means, widths = self.regression.predict(embedding)
        is_frozen = tf.cast(self.regression.steps > 0, tf.float32)  # [1]
        values = is_frozen * means + (1 - is_frozen) * self.head.read(embedding, noise)
        bounds = values + options.alpha * (is_frozen * exploration.enabled)[:, None] * widths
        epsilon = options.epsilon * (1 - is_frozen) * exploration.enabled
        action = epsilon_greedy(bounds, policy_input.mask, epsilon, noise)
        return Choice(
            action, values, tf.reduce_max(mask_values(values, policy_input.mask), axis=-1)
        )
