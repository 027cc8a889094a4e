"""Turns the learner's metrics into curve points and warnings."""

import logging
from collections import defaultdict

import numpy as np

from replayforge._api_schema.status import CurvePoint
from replayforge._exchange.messages import Measured, Noted, RunState, Tally
from replayforge._workers.algorithms.base import Algorithm
from replayforge._workers.context import Context
from replayforge._workers.errors import Diverged

log = logging.getLogger(__name__)

_MAX_SKIPPED_IN_A_ROW = 100


class Recorder:
    def __init__(
        self, context: Context, algorithm: Algorithm, state: RunState, position: Tally
    ) -> None:
        self._link = context.link
        self._spec = context.spec
        self._algorithm = algorithm
        self._pending: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self._skipped_in_a_row = 0
        self._warned: set[str] = set()
        self._last_state = state
        self.last_position = position

    def add(self, metrics: dict[str, np.ndarray]) -> None:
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
            self._warn(Noted(level="warning", reason="update_skipped", message=message))

    def record(self, state: RunState, position: Tally, gauges: dict[str, float]) -> None:
        """Reports the means since the last point."""
        before, last_state = self.last_position, self._last_state
        series = {name: np.concatenate(parts) for name, parts in self._pending.items()}
        values = {name: float(x.mean(dtype=np.float64)) for name, x in series.items() if len(x)}
        if values:
            for warning in self._algorithm.warnings(values):
                self._warn(warning)
        values |= gauges | self._algorithm.gauges(
            self._spec.schedule_steps(position.env_steps, position.updates)
        )
        if episodes := state.episodes - last_state.episodes:
            values["train_return"] = (state.return_sum - last_state.return_sum) / episodes
        if (seconds := position.seconds - before.seconds) > 0:
            values["updates_per_second"] = (position.updates - before.updates) / seconds
            values["env_steps_per_second"] = (position.env_steps - before.env_steps) / seconds
        point = CurvePoint(**position.model_dump(exclude={"episodes", "rows"}), values=values)
        self._link.report(Measured(point=point))
        self._pending.clear()
        self.last_position, self._last_state = position, state

    def _warn(self, warning: Noted) -> None:
        if warning.reason not in self._warned:
            self._warned.add(warning.reason)
            log.warning("%s", warning.message)
            self._link.report(warning)
