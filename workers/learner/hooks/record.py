"""Turns the learner's metrics into curve points and warnings."""

import logging
import time
from collections import defaultdict

import numpy as np

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import CurvePoint
from replayforge.protocol.messages import Counters, Measured, Noted, RunState
from replayforge.workers.algorithms.base import Algorithm
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.errors import Diverged

log = logging.getLogger(__name__)

_MAX_SKIPPED_IN_A_ROW = 100
WARM_UP, ACTORS, EVALUATOR = "the warm-up steps", "the actors", "the evaluator"  # what it waits for
_WAIT_CURVES = {
    WARM_UP: "waiting_for_actors_share",
    ACTORS: "waiting_for_actors_share",
    EVALUATOR: "waiting_for_evaluator_share",
}


class Recorder:
    def __init__(
        self, context: Context, algorithm: Algorithm, state: RunState, position: Counters
    ) -> None:
        self._link = context.link
        self._spec = context.spec
        self._clock = context.clock
        self._algorithm = algorithm
        self._pending: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self._skipped_in_a_row = 0
        self._warned: set[str] = set()
        self._last_state = state
        self.last_position = position
        self._waiting_for, self._waiting_since = "", time.monotonic()
        self._waited_seconds: defaultdict[str, float] = defaultdict(float)

    def wait_for(self, what: str) -> None:
        """What holds the learner up from now on; the empty string if nothing does."""
        now = time.monotonic()
        if curve := _WAIT_CURVES.get(self._waiting_for):
            self._waited_seconds[curve] += now - self._waiting_since
        self._waiting_for, self._waiting_since = what, now

    def add(self, metrics: dict[str, np.ndarray], priorities: np.ndarray) -> None:
        """`priorities` are `[updates, B]`."""
        metrics = metrics | {
            "priority": priorities.mean(axis=1),
            "priority_min": priorities.min(axis=1),
            "priority_max": priorities.max(axis=1),
        }
        finite = np.isfinite(list(metrics.values())).all(axis=0)  # [updates]
        for name, values in metrics.items():
            self._pending[name].append(values[finite])
        self._skipped_in_a_row = 0 if finite.any() else self._skipped_in_a_row + finite.size
        if self._skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
            raise Diverged(
                f"{self._skipped_in_a_row} updates in a row had NaN or infinite gradients; try a "
                "lower agent.learning_rate or agent.reward_scale, or normalize_observations"
            )
        if not finite.all():
            message = "an update had NaN or infinite gradients, and was skipped"
            self._warn(Noted(level="warning", reason=Reason.UPDATE_SKIPPED, message=message))

    def record(self, state: RunState, position: Counters, gauges: dict[str, float]) -> None:
        """Reports the means since the last point."""
        before, last_state = self.last_position, self._last_state
        series = {name: np.concatenate(parts) for name, parts in self._pending.items()}
        values = {name: float(x.mean(dtype=np.float64)) for name, x in series.items() if len(x)}
        if values:
            for warning in self._algorithm.warnings(values):
                self._warn(warning)
        spec = self._spec
        values |= gauges | self._algorithm.gauges(
            spec.schedule_steps(position.env_steps, position.updates)
        )
        if lanes := spec.actors.count * spec.actors.envs:
            ranks = np.linspace(0, 1, lanes)
            epsilon = self._algorithm.epsilon(position.env_steps, position.updates, ranks)
            values |= {} if epsilon is None else {"epsilon": epsilon}
        if (inserted := position.env_steps - spec.replay.warmup_steps) > 0:
            values["samples_per_insert"] = position.updates * spec.steps_per_batch / inserted
        if episodes := state.episodes - last_state.episodes:
            values["train_return"] = (state.return_sum - last_state.return_sum) / episodes
        if (seconds := position.seconds - before.seconds) > 0:
            values["updates_per_second"] = (position.updates - before.updates) / seconds
            values["env_steps_per_second"] = (position.env_steps - before.env_steps) / seconds
            if self._clock.can_wait:
                values |= self._wait_shares(state, seconds)
        point = CurvePoint(**position.model_dump(exclude={"episodes", "rows"}), values=values)
        self._link.report(Measured(point=point))
        self._pending.clear()
        self._waited_seconds.clear()
        self.last_position, self._last_state = position, state

    def _wait_shares(self, state: RunState, seconds: float) -> dict[str, float]:
        waits = {curve: self._waited_seconds[curve] for curve in _WAIT_CURVES.values()}
        if actors := self._spec.actors.count:
            waited = state.actors_waited_seconds - self._last_state.actors_waited_seconds
            waits["waiting_for_learner_share"] = waited / actors
        else:
            del waits["waiting_for_actors_share"]
        # An actor's wait counts when it ends, and may have begun before the last point.
        return {curve: min(1.0, waited / seconds) for curve, waited in waits.items()}

    def _warn(self, warning: Noted) -> None:
        if warning.reason not in self._warned:
            self._warned.add(warning.reason)
            log.warning("%s", warning.message)
            self._link.report(warning)
