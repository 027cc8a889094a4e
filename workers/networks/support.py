"""The range of returns that the atoms of a categorical distribution span."""

import keras
import tensorflow as tf

from replayforge.api_schema.agents.distributions import CategoricalSpec
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.reward_scale import RewardScale

_NARROWING = 2e-5  # per update; the clipping that offsets it costs a value 0.2% in 100 steps


class Support(Module):
    """A bound that the spec gives is fixed. Any other starts near 0, and moves outward by as much
    as it clips the targets, so it never passes the largest possible return. It also creeps back,
    so that a spike does not leave the atoms coarse for good.

    A target network has a support of its own, which follows as its weights do. So widening the
    online support changes no target.
    """

    def __init__(self, spec: CategoricalSpec, scale: RewardScale, reach: float = 1.0) -> None:
        """`reach` is how far from 0 the free bounds start, in scaled reward."""
        super().__init__()
        self.spec, self.scale = spec, scale
        self._initial_reach = reach
        self.is_free = (spec.v_min is None, spec.v_max is None)
        if any(self.is_free):
            self._reach = self.add(keras.Variable([reach, reach], dtype="float32", trainable=False))

    def bounds(self) -> tuple[tf.Tensor | float, tf.Tensor | float]:
        """The lowest and the highest atom, in scaled reward."""
        v_min, v_max, scaled = self.spec.v_min, self.spec.v_max, self.scale.scaled
        if v_min is not None and v_max is not None:
            return scaled(v_min), scaled(v_max)
        below, above = tf.unstack(tf.convert_to_tensor(self._reach))
        if v_min is not None:
            return scaled(v_min), scaled(max(v_min, 0.0)) + above
        if v_max is not None:
            return scaled(min(v_max, 0.0)) - below, scaled(v_max)
        return -below, above

    def reported_bounds(self) -> list[tf.Tensor]:
        """In the environment's units."""
        return [self.scale.unscaled(bound) for bound in self.bounds()]

    def atoms(self) -> tf.Tensor:
        (low, high), count = self.bounds(), self.spec.atoms
        return low + (high - low) * tf.constant([i / (count - 1) for i in range(count)])

    def widen(self, below: tf.Tensor, above: tf.Tensor) -> None:
        """Takes the mean distances by which a batch's targets passed the two bounds."""
        excess = tf.stack([below, above])
        narrowed = self._reach - _NARROWING * tf.nn.relu(self._reach - self._initial_reach)
        self._reach.assign(narrowed + tf.where(tf.math.is_finite(excess), excess, 0.0))

    def rescale(self, factor: float) -> None:
        self._reach.assign(self._reach.numpy() * factor)
