"""Scalar and distributional values: the mean of a network's `width` outputs, and their TD loss."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

import tensorflow as tf

from replayforge.api_schema.agents.distributions import CategoricalSpec, QuantileSpec
from replayforge.api_schema.reasons import Reason
from replayforge.protocol.messages import EventReport
from replayforge.workers.ops.losses import RegressionLoss, huber, regression_loss, td_target

EXCESS_METRICS = ("below_support", "above_support")  # what `Support.widen` takes
_MAX_CLIPPED_SHARE = 0.1
_MAX_CLIPPED_DISTANCE = 0.01  # of the support's width; rare large rewards show only here
_RESCALING_EPSILON = 1e-3
_LEAST_MASS = 1e-20  # keeps a logarithm and its gradient finite


class TdLoss(NamedTuple):
    loss: tf.Tensor  # [N]
    error: tf.Tensor  # [N], whose absolute value is the priority
    metrics: dict[str, tf.Tensor]  # each [N]


class ValueRepresentation(Protocol):
    width: int

    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        """From `[..., width]` to `[...]`."""

    def td_loss(
        self, q_tm1: tf.Tensor, r_t: tf.Tensor, discount_t: tf.Tensor, q_t: tf.Tensor
    ) -> TdLoss:
        """The loss of `[N, width]` outputs against `r_t + discount_t * q_t`, a fixed target."""

    def mix(self, outputs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """From `[N, A, width]` to `[N, width]`, whose mean is the weighted mean of theirs."""

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]: ...


class AtomRange(Protocol):
    """Where a categorical distribution's atoms lie, in scaled reward."""

    spec: CategoricalSpec
    is_free: tuple[bool, bool]  # whether the lower and the upper bound follow the returns

    def bounds(self) -> tuple[tf.Tensor | float, tf.Tensor | float]: ...

    def reported_bounds(self) -> list[tf.Tensor]: ...

    def atoms(self) -> tf.Tensor: ...


class Scalar:
    width = 1

    def __init__(self, loss: RegressionLoss) -> None:
        self._loss = loss

    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.squeeze(outputs, axis=-1)

    def td_loss(
        self, q_tm1: tf.Tensor, r_t: tf.Tensor, discount_t: tf.Tensor, q_t: tf.Tensor
    ) -> TdLoss:
        target = td_target(r_t, discount_t, self.mean(q_t))
        error = tf.stop_gradient(target) - self.mean(q_tm1)
        return TdLoss(regression_loss(error, self._loss), error, {})

    def mix(self, outputs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(weights[..., None] * outputs, axis=1)

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        return iter(())


class RescaledScalar(Scalar):
    """R2D2's value rescaling: the output is about the value's square root (Pohlen et al., 2018)."""

    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        squashed = tf.squeeze(outputs, axis=-1)
        shifted = tf.abs(squashed) + 1 + _RESCALING_EPSILON
        # The usual form subtracts two numbers near 1, and loses half of float32's digits.
        root = 2 * shifted / (tf.sqrt(1 + 4 * _RESCALING_EPSILON * shifted) + 1)
        return tf.sign(squashed) * (tf.square(root) - 1)

    def td_loss(
        self, q_tm1: tf.Tensor, r_t: tf.Tensor, discount_t: tf.Tensor, q_t: tf.Tensor
    ) -> TdLoss:
        value = td_target(r_t, discount_t, self.mean(q_t))
        target = tf.sign(value) * (tf.sqrt(tf.abs(value) + 1) - 1) + _RESCALING_EPSILON * value
        error = tf.stop_gradient(target) - tf.squeeze(q_tm1, axis=-1)
        return TdLoss(regression_loss(error, self._loss), error, {})


class Quantiles:
    """The return's quantiles at evenly spaced levels (Dabney et al., 2018)."""

    def __init__(self, spec: QuantileSpec) -> None:
        self.width = spec.quantiles
        self._threshold = spec.huber_threshold

    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(outputs, axis=-1)

    def variance(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.math.reduce_variance(outputs, axis=-1)

    def td_loss(
        self, q_tm1: tf.Tensor, r_t: tf.Tensor, discount_t: tf.Tensor, q_t: tf.Tensor
    ) -> TdLoss:
        targets = td_target(r_t[:, None], discount_t[:, None], q_t)
        errors = tf.stop_gradient(targets)[:, None, :] - q_tm1[:, :, None]  # [N, level, target]
        levels = (tf.range(self.width, dtype=tf.float32)[:, None] + 0.5) / self.width
        losses = huber(errors, self._threshold) if self._threshold else tf.abs(errors)
        weighted = tf.where(errors < 0, 1 - levels, levels) * losses
        loss = tf.reduce_sum(weighted, axis=[1, 2]) / q_t.shape[-1]
        return TdLoss(loss, loss, {})

    def mix(self, outputs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(weights[..., None] * outputs, axis=1)

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        return iter(())


class Categorical:
    """Logits over evenly spaced atoms (Bellemare, Dabney and Munos, 2017)."""

    def __init__(self, support: AtomRange, target_support: AtomRange) -> None:
        self.width = support.spec.atoms
        self._support, self._target_support = support, target_support

    def mean(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self._support.atoms(), axis=-1)

    def variance(self, outputs: tf.Tensor) -> tf.Tensor:
        deviations = self._support.atoms() - self.mean(outputs)[..., None]
        return tf.reduce_sum(tf.nn.softmax(outputs) * tf.square(deviations), axis=-1)

    def project(self, returns: tf.Tensor, mass: tf.Tensor) -> tuple[tf.Tensor, dict]:
        """Splits each return's mass between its two nearest atoms, and measures the clipping."""
        low, high = self._support.bounds()
        positions = (returns - low) * ((self.width - 1) / (high - low))  # [N, from], in atoms
        inside = tf.clip_by_value(positions, 0.0, self.width - 1.0)
        distances = tf.abs(inside[:, :, None] - tf.range(self.width, dtype=tf.float32))
        projected = tf.reduce_sum(mass[:, :, None] * tf.maximum(1 - distances, 0.0), axis=1)
        return projected, self._clipping((positions - inside) / (self.width - 1), mass)

    def td_loss(
        self, q_tm1: tf.Tensor, r_t: tf.Tensor, discount_t: tf.Tensor, q_t: tf.Tensor
    ) -> TdLoss:
        returns = r_t[:, None] + discount_t[:, None] * self._target_support.atoms()
        target, clipped = self.project(returns, tf.nn.softmax(q_t))
        target = tf.stop_gradient(target)
        cross_entropy = -tf.reduce_sum(target * tf.nn.log_softmax(q_tm1), axis=-1)
        # Unlike the cross-entropy, the divergence is 0 for a noisy return that has been learnt.
        divergence = cross_entropy + tf.reduce_sum(tf.math.xlogy(target, target), axis=-1)
        return TdLoss(cross_entropy, divergence, clipped)

    def mix(self, outputs: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        mass = tf.reduce_sum(weights[..., None] * tf.nn.softmax(outputs), axis=1)
        return tf.math.log(mass + _LEAST_MASS)

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        share, distance = metrics["clipped_target_share"], metrics["clipped_target_distance"]
        if share > _MAX_CLIPPED_SHARE or distance > _MAX_CLIPPED_DISTANCE:
            spec = self._support.spec
            low, high = metrics.get("v_min", spec.v_min), metrics.get("v_max", spec.v_max)
            yield EventReport(
                level="warning",
                reason=Reason.SUPPORT_CLIPPED,
                message=f"{share:.1%} of the target lies outside the support [{low:g}, {high:g}] "
                "and is clipped, so values are distorted; widen agent.distribution.v_min and "
                "v_max, or leave them out",
            )

    def _clipping(self, excess: tf.Tensor, mass: tf.Tensor) -> dict[str, tf.Tensor]:
        """`excess` is how far each return lies past the support, as a signed share of its width.
        What passes a free bound widens it, and so does not count as clipped."""
        support, sides = self._support, (tf.nn.relu(-excess), tf.nn.relu(excess))
        fixed = (side for side, free in zip(sides, support.is_free, strict=True) if not free)
        lost = sum(fixed, tf.zeros_like(excess))
        is_lost = lost * (self.width - 1) > 1e-3
        metrics = {
            "clipped_target_share": tf.reduce_sum(tf.where(is_lost, mass, 0.0), axis=-1),
            "clipped_target_distance": tf.reduce_sum(mass * lost, axis=-1),
        }
        if any(support.is_free):
            low, high = support.bounds()
            for name, side in zip(EXCESS_METRICS, sides, strict=True):
                capped = tf.minimum(side, 1.0)  # so that one spike in a batch moves little
                metrics[name] = (high - low) * tf.reduce_sum(mass * capped, axis=-1)
            for name, bound in zip(("v_min", "v_max"), support.reported_bounds(), strict=True):
                metrics[name] = tf.fill(mass.shape[:1], bound)
        return metrics
