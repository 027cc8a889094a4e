"""Sends new weights to the actors."""

import tensorflow as tf

from replayforge.protocol.messages import Counters
from replayforge.workers.learner.checkpoints import Variables, read_values
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.hooks.base import (
    NO_LIMITS,
    AfterLaunch,
    BetweenCalls,
    Hook,
    StepLimits,
)
from replayforge.workers.learner.hooks.half_precision import halve_kernels, sees_raw_units
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.weights import WeightPublisher

_EVERY_UPDATES = 16
_MAX_BYTES_PER_SECOND = 2**24  # before any rounding; training stands still for each copy
_MAX_EXACT_BYTES = 2**23  # in a copy of the weights for each actor


class PublishHook(Hook):
    """Copies the weights between calls, and sends the copy while the next call runs."""

    def __init__(
        self, context: Context, exporter: Exporter, variables: Variables, start: Counters
    ) -> None:
        self._context, self._clock = context, context.clock
        self._exporter = exporter
        self._publisher = WeightPublisher(context.link)
        names = exporter.actors_weight_names
        self._trainable = {name for name in names if variables[name].trainable}
        self._stays_exact = sees_raw_units(context.spec, context.environment)
        # One graph call copies all variables, since training stands still meanwhile.
        self._copy_weights = tf.function(
            lambda: {name: tf.identity(variables[name].value) for name in names},
            autograph=False,
        ).get_concrete_function()
        self._unsent: dict[str, tf.Tensor] | None = None
        self._copied_at_update = start.updates
        if self._actors:
            self._publisher.publish_graph(exporter.actors_graph)
        self._send(self._copy_weights())

    def between_calls(self, step: BetweenCalls) -> StepLimits:
        new_updates = step.position.updates - self._copied_at_update
        is_stale = new_updates >= _EVERY_UPDATES or (new_updates and step.is_caught_up)
        if is_stale and self._actors and self._clock.now() >= self._next_send_at:
            self._unsent, self._copied_at_update = self._copy_weights(), step.position.updates
        return NO_LIMITS

    def after_launch(self, step: AfterLaunch) -> None:
        if self._unsent is not None:
            self._send(self._unsent)
            self._unsent = None

    @property
    def _actors(self) -> int:
        return self._context.spec.actors.count  # changes when the run is scaled

    def _send(self, weights: dict[str, tf.Tensor]) -> None:
        values = read_values(weights)
        size = sum(value.nbytes for value in values.values())
        if self._actors > 1 and self._actors * size > _MAX_EXACT_BYTES and not self._stays_exact:
            values = halve_kernels(values, self._trainable)
        self._publisher.publish(self._exporter.encode(values), self._copied_at_update)
        pause = self._clock.delay(size / _MAX_BYTES_PER_SECOND)
        self._next_send_at = self._clock.now() + pause
