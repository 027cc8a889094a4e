"""A policy's distribution over any kind of action."""

from collections.abc import Callable

import tensorflow as tf

from replayforge.api_schema.actions import ActionSpace
from replayforge.plugins.algorithm import Noise
from replayforge.workers.ops.actions import SquashedGaussian
from replayforge.workers.ops.choices import Choices, join_action, split_action


class Categoricals:
    """One categorical distribution for each choice, over its legal options."""

    def __init__(self, logits: tf.Tensor, choices: Choices, mask: tf.Tensor | None) -> None:
        self._logits, self._choices, self._mask = logits, choices, mask
        self._log_probs = choices.log_softmax(logits, mask)
        self.probabilities = tf.exp(self._log_probs)  # [N, A]

    def mode(self) -> tf.Tensor:
        return self._choices.greedy(self._logits, self._mask)

    def sample(self, noise: Noise) -> tf.Tensor:
        """`[N, K]` indices, by the Gumbel-max trick. Noise of zeros gives the mode."""
        uniform = tf.maximum(noise.uniform(self._choices.options), 1e-20)
        return self._choices.greedy(self._logits - tf.math.log(-tf.math.log(uniform)), self._mask)

    def log_prob(self, indices: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.where(self._choices.is_chosen(indices), self._log_probs, 0.0), 1)

    def entropies(self) -> tf.Tensor:
        """`[N, K]`."""
        # The logarithm of an illegal option would overflow in the gradient.
        log_probs = tf.where(self.probabilities > 0, self._log_probs, 0.0)
        return -self._choices.sum(self.probabilities * log_probs)

    def max_entropies(self) -> tf.Tensor:
        """`[N, K]`: the entropies of uniform choices among the legal options."""
        legal = tf.ones_like(self._logits) if self._mask is None else self._mask
        return tf.math.log(self._choices.sum(tf.cast(legal, tf.float32)))


class PolicyDistribution:
    """Independent factors: `Categoricals` for the choices, and a `SquashedGaussian` for the
    amounts. `outputs` has a logit for each option, and then the Gaussian's parameters."""

    def __init__(self, outputs: tf.Tensor, space: ActionSpace, mask: tf.Tensor | None) -> None:
        self._space, options = space, space.mask_size
        logits, gaussian = outputs, outputs
        if space.choices and space.amounts:
            logits, gaussian = tf.split(outputs, [options, 2 * space.amounts], axis=1)
        self.choices = Categoricals(logits, Choices(space.choices), mask) if options else None
        self.amounts = SquashedGaussian(gaussian) if space.amounts else None

    def mode(self) -> tf.Tensor:
        """The greedy action, encoded."""
        indices = self.choices.mode() if self.choices else None
        return join_action(indices, self.amounts.mode() if self.amounts else None, self._space)

    def sample(self, noise: Noise) -> tf.Tensor:
        """An encoded action."""
        indices = self.choices.sample(noise) if self.choices else None
        amounts = self.amounts.sample(noise)[0] if self.amounts else None
        return join_action(indices, amounts, self._space)

    def log_prob(self, action: tf.Tensor) -> tf.Tensor:
        factors = zip((self.choices, self.amounts), split_action(action, self._space), strict=True)
        return tf.add_n([factor.log_prob(part) for factor, part in factors if factor])

    def critic_input(self, normal: Callable[[int], tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """The options' probabilities followed by drawn amounts, for which a critic gives its exact
        mean over the choices; and the amounts' log probability. `normal` draws standard normals,
        as `[N, d]` or, for S samples, `[N, S, d]`."""
        if not self.amounts:
            assert self.choices
            return self.choices.probabilities, tf.zeros_like(self.choices.probabilities[:, 0])
        amounts, log_prob = self.amounts.reparameterize(normal(self._space.amounts))
        if not self.choices:
            return amounts, log_prob
        probabilities = self.choices.probabilities
        if amounts.shape.rank == 3:
            probabilities = tf.tile(probabilities[:, None], [1, amounts.shape[1], 1])
        return tf.concat([probabilities, amounts], axis=-1), log_prob
