"""Neural LinUCB: LinUCB (Li et al., 2010) on learnt features (Riquelme et al., 2018)."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from replayforge.api_schema.agents.linucb import LinUcbOptions
from replayforge.plugins.algorithm import Batch, Choice, Loss, Objective, Step
from replayforge.workers.algorithms.agent import Agent, StatisticUpdate
from replayforge.workers.algorithms.built_in import BuiltIn
from replayforge.workers.networks.heads import Mlp
from replayforge.workers.networks.module import Module
from replayforge.workers.ops.actions import batched_index, mask_values
from replayforge.workers.ops.noise import FedNoise
from replayforge.workers.ops.window import Window
from replayforge.workers.runtime.errors import EnvironmentMismatch

_MAX_MATRIX_ENTRIES = 2**24
_RELATIVE_JITTER = 1e-12  # keeps a tiny ridge above the rounding of a large matrix


class RidgeRegression(Module):
    """A regression for each arm, summed in float64. A policy reads only the float32 solution."""

    def __init__(
        self, options: LinUcbOptions, arms: int, encode: Callable[[Window], tf.Tensor]
    ) -> None:
        super().__init__()
        self._options = options
        self._arms = arms
        self._encode = encode

    def build(self, width: int) -> None:
        def zeros(*shape: int, dtype: str = "float32") -> keras.Variable:
            return self.add(keras.Variable("zeros", shape, dtype, trainable=False))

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

    def batch_sums(self, window: Window) -> tf.Tensor:
        columns = [self._encode(window), window.reward[:, None], tf.ones([window.size, 1])]
        rows = tf.cast(tf.where(window.valid()[:, None], tf.concat(columns, -1), 0.0), tf.float64)
        arms = tf.one_hot(window.action, self._arms, dtype=tf.float64)
        return tf.einsum("na,ni,nj->aij", arms, rows, rows)

    def update(self, sums: tf.Tensor) -> None:
        moments = self._options.forgetting * self.moments + sums
        gram, rewards = moments[:, :-2, :-2], moments[:, :-2, -2:-1]
        ridge = self._options.ridge + _RELATIVE_JITTER * tf.linalg.trace(gram)
        identity = tf.eye(gram.shape[-1], batch_shape=[self._arms], dtype=tf.float64)
        factor = tf.linalg.cholesky(gram + ridge[:, None, None] * identity)
        whitening = tf.linalg.triangular_solve(factor, identity)
        coefficients = tf.matmul(whitening, whitening @ rewards, transpose_a=True)[..., 0]
        self.moments.assign(moments)
        self.coefficients.assign(tf.cast(coefficients, tf.float32))
        self.whitening.assign(tf.cast(whitening, tf.float32))
        self.steps.assign(self.steps + tf.cast(tf.reduce_sum(sums[:, -1, -1]), tf.float32))

    def rescale(self, factor: float) -> None:
        """As if every reward so far had been multiplied by `factor`."""
        factors = np.ones(self.moments.shape[-1])
        factors[-2] = factor
        self.moments.assign(self.moments.numpy() * np.outer(factors, factors))
        self.coefficients.assign(self.coefficients.numpy() * factor)

    def predict(self, features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`[N, A]` means and confidence widths. A width is a norm, so it is never NaN."""
        width = features.shape[-1]
        whitened = tf.matmul(features, tf.reshape(self.whitening, [-1, width]), transpose_b=True)
        squares = tf.reduce_sum(tf.square(tf.reshape(whitened, [-1, self._arms, width])), axis=-1)
        return tf.matmul(features, self.coefficients.value, transpose_b=True), tf.sqrt(squares)


class NeuralLinUcb(BuiltIn):
    """First the encoder learns to predict rewards from replay. Then the encoder is frozen, and the
    regressions start from zero on the steps that come after."""

    options: LinUcbOptions

    def __init__(self, options: LinUcbOptions, agent: Agent) -> None:
        super().__init__(options, agent)
        self.head = self.networks["encoder"]
        self.regression = RidgeRegression(options, self.action_size, self._encode)
        self.add_network("regression", self.regression)
        agent.on_rescale += [self.head.scale_outputs, self.regression.rescale]
        agent.statistic_updates = [
            *(update._replace(when=self._measures_inputs) for update in agent.statistic_updates),
            StatisticUpdate(self.regression, lambda x: ~self._trains_encoder(x), from_queue=True),
        ]

    def make_networks(self) -> dict[str, Mlp]:
        # The regressions have no intercept, so the features must learn to do without one.
        return {"encoder": Mlp(self.network, self.action_size, output_bias=False)}

    def objectives(self) -> list[Objective]:
        return [Objective("loss", self.reward_loss, ["encoder"], when=self._trains_encoder)]

    def reward_loss(self, batch: Batch) -> Loss:
        embedding = self.head.embed(batch.features, batch.noise)
        self.regression.build(embedding.shape[-1])
        rewards = self.head.readout(embedding, batch.noise)
        predicted = batched_index(rewards[..., None], batch.action)[:, 0]
        metrics = {"value": self.in_reward_units(predicted)}
        return Loss(tf.square(predicted - batch.reward), metrics=metrics)

    def act(self, step: Step) -> Choice:
        options, embedding = self.options, self.head.embed(step.features, step.noise)
        means, widths = self.regression.predict(embedding)
        is_frozen = tf.cast(self.regression.steps > 0, tf.float32)  # [1]
        is_exploring = tf.cast(step.is_exploring, tf.float32)
        values = is_frozen * means + (1 - is_frozen) * self.head.readout(embedding, step.noise)
        upper_bounds = values + options.alpha * (is_frozen * is_exploring)[:, None] * widths
        epsilon = options.epsilon * (1 - is_frozen) * is_exploring
        action = self.agent.choices.epsilon_greedy(upper_bounds, step.mask, epsilon, step.noise)[
            :, 0
        ]
        return Choice(action, values, tf.reduce_max(mask_values(values, step.mask), axis=-1))

    def epsilon(self, env_steps: int, updates: int, ranks: np.ndarray) -> float:
        return self.options.epsilon if updates <= self.options.encoder_updates else 0.0

    def _trains_encoder(self, updates: tf.Tensor) -> tf.Tensor:
        return updates < self.options.encoder_updates

    def _measures_inputs(self, updates: tf.Tensor) -> tf.Tensor:
        return updates < max(1, self.options.encoder_updates)  # even an untrained encoder needs it

    def _encode(self, window: Window) -> tf.Tensor:
        return self.head.embed(self.agent.torso.unroll(window)(0), FedNoise(window.size, {}))
