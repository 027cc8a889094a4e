"""Expected SARSA (van Seijen et al., 2009): it learns the values of the policy that explores."""

import keras
import tensorflow as tf
from pydantic import BaseModel, Field

from replayforge import Algorithm, Batch, Choice, Loss, Objective, Step


class ExpectedSarsa(Algorithm):
    class Options(BaseModel):
        epsilon: float = Field(0.1, ge=0, le=1, description="The chance of a random action.")

    def make_networks(self) -> dict[str, keras.Layer]:
        layers = [keras.layers.Dense(width, activation="relu") for width in self.hidden]
        return {"trunk": keras.Sequential(layers), "q": keras.layers.Dense(self.action_size)}

    def objectives(self) -> list[Objective]:
        return [Objective("loss", self.loss, trains=["trunk", "q"])]

    def loss(self, batch: Batch) -> Loss:
        features = self.networks["trunk"](batch.features)
        q = self.networks["q"](features)  # [N, A]
        q_next = self.targets["q"](self.targets["trunk"](batch.next_target_features))
        legal, epsilon = tf.cast(batch.next_mask, tf.float32), self.options.epsilon
        mean = tf.reduce_sum(q_next * legal, -1) / tf.reduce_sum(legal, -1)
        best = tf.reduce_max(_masked(q_next, batch.next_mask), -1)
        target = batch.reward + batch.discount * ((1 - epsilon) * best + epsilon * mean)
        taken = tf.reduce_sum(q * tf.one_hot(batch.action, self.action_size), -1)
        error = tf.stop_gradient(target) - taken
        return Loss(tf.square(error) / 2, error, {"value": taken}, features=features, values=q)

    def act(self, step: Step) -> Choice:
        q = self.networks["q"](self.networks["trunk"](step.features))
        at_random = step.is_exploring[:, None] & (step.noise.uniform(1) < self.options.epsilon)
        preferences = tf.where(at_random, step.noise.uniform(self.action_size), q)
        return Choice(tf.argmax(_masked(preferences, step.mask), -1, tf.int32), values=q)


def _masked(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return tf.where(mask, values, tf.float32.min)
