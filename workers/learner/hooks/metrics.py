"""Turns the learner's metrics into curve points and warnings."""

import logging
import time
from collections import defaultdict

import numpy as np

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import CurvePoint
from replayforge.protocol.messages import Counters, EventReport, MetricsReport, RunState
from replayforge.workers.learner.hooks.base import AfterLaunch, Hook, Wait
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.learner.trainer import Trainer, TrainResult
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.errors import Diverged

log = logging.getLogger(__name__)

_MAX_SKIPPED_IN_A_ROW = 100
_MIN_SECONDS_PER_POINT = 1.0
_POINTS_PER_DOUBLING = 100  # points thin out as a run ages, so a week stays within a few thousand


class MetricsHook(Hook):
    """A point holds the means since the point before."""

    def __init__(
        self, context: Context, trainer: Trainer, buffer: ReplayBuffer, start: Counters
    ) -> None:
        self._context = context
        self._trainer = trainer
        self._buffer = buffer
        self._metrics: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self._skipped_in_a_row = 0
        self._warned: set[str] = set()
        self._waiting_for, self._waiting_since = Wait.NOTHING, time.monotonic()
        self._waited_seconds: defaultdict[Wait, float] = defaultdict(float)
        self._begin_point(start, context.link.state())

    def on_outcome(self, outcome: TrainResult) -> None:
        metrics = outcome.metrics | {
            "priority": outcome.priorities.mean(axis=1),
            "priority_min": outcome.priorities.min(axis=1),
            "priority_max": outcome.priorities.max(axis=1),
        }
        finite = np.isfinite(list(metrics.values())).all(axis=0)  # [updates]
        for name, values in metrics.items():
            self._metrics[name].append(values[finite & outcome.is_due.get(name, True)])
        trained_all = np.all([finite, *outcome.is_due.values()], axis=0)
        skipped = self._skipped_in_a_row + int(np.sum(~finite))
        self._skipped_in_a_row = 0 if trained_all.any() else skipped
        if self._skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
            raise Diverged(
                f"{self._skipped_in_a_row} updates in a row had NaN or infinite gradients; try a "
                "lower agent.learning_rate, and leave agent.reward_scale and "
                "agent.network.normalize_observations at their defaults"
            )
        if not finite.all():
            message = "an update had NaN or infinite gradients, and was skipped"
            self._warn_once(
                EventReport(level="warning", reason=Reason.UPDATE_SKIPPED, message=message)
            )

    def after_launch(self, step: AfterLaunch) -> None:
        now, seconds = time.monotonic(), step.position.seconds
        self._waited_seconds[self._waiting_for] += now - self._waiting_since
        self._waiting_for, self._waiting_since = step.waiting_for, now
        period = max(_MIN_SECONDS_PER_POINT, seconds / _POINTS_PER_DOUBLING)
        if seconds - self._last_position.seconds >= period:
            self._record(step.position, step.state)

    def on_exit(self, position: Counters, state: RunState) -> None:
        self._record(position, state)

    def _record(self, position: Counters, state: RunState) -> None:
        series = {name: np.concatenate(parts) for name, parts in self._metrics.items()}
        values = {name: float(x.mean(dtype=np.float64)) for name, x in series.items() if len(x)}
        if values:
            for warning in self._trainer.agent.diagnostics.warnings(values):
                self._warn_once(warning)
        values |= self._replay_gauges(position) | self._agent_gauges(position)
        values |= self._speeds(position, state) | self._policy_age(state)
        if episodes := state.episodes - self._last_state.episodes:
            values["train_return"] = (state.return_sum - self._last_state.return_sum) / episodes
        point = CurvePoint(**position.model_dump(exclude={"episodes", "rows"}), values=values)
        self._context.link.report(MetricsReport(point=point))
        self._begin_point(position, state)

    def _begin_point(self, position: Counters, state: RunState) -> None:
        self._metrics.clear()
        self._waited_seconds.clear()
        self._last_position, self._last_state = position, state
        self._last_time, self._last_busy_seconds = time.monotonic(), self._trainer.busy_seconds

    def _replay_gauges(self, position: Counters) -> dict[str, float]:
        spec, table = self._context.spec, self._buffer.table
        gauges = {
            "replay_size": float(table.store.steps),
            "dropped_priorities": float(table.dropped_priorities),
        }
        if (lag := self._buffer.take_policy_lag()) is not None:
            gauges["policy_lag"] = lag
        if (inserted := position.env_steps - spec.replay.warmup_steps) > 0:
            gauges["samples_per_insert"] = position.updates * spec.steps_per_batch / inserted
        return gauges

    def _agent_gauges(self, position: Counters) -> dict[str, float]:
        spec, diagnostics = self._context.spec, self._trainer.agent.diagnostics
        gauges = dict(diagnostics.gauges(spec.schedule_steps(position.env_steps, position.updates)))
        if unit := self._trainer.agent.reward_unit:
            gauges["reward_scale"] = 1 / unit
        if envs := spec.actors.count * spec.actors.envs:
            ranks = np.linspace(0, 1, envs)
            epsilon = diagnostics.epsilon(position.env_steps, position.updates, ranks)
            gauges |= {} if epsilon is None else {"epsilon": epsilon}
        return gauges

    def _speeds(self, position: Counters, state: RunState) -> dict[str, float]:
        last, busy = self._last_position, self._trainer.busy_seconds - self._last_busy_seconds
        speeds = {"outside_update_share": max(0.0, 1 - busy / (time.monotonic() - self._last_time))}
        if (seconds := position.seconds - last.seconds) > 0:
            speeds["updates_per_second"] = (position.updates - last.updates) / seconds
            speeds["env_steps_per_second"] = (position.env_steps - last.env_steps) / seconds
            if self._context.clock.can_wait:
                # An actor's wait counts when it ends, and may have begun before the last point.
                speeds |= {name: min(1.0, x / seconds) for name, x in self._waits(state).items()}
        return speeds

    def _policy_age(self, state: RunState) -> dict[str, float]:
        last = self._last_state
        if (steps := state.policy_steps - last.policy_steps) and self._context.clock.can_wait:
            return {"policy_age_seconds": (state.policy_age_sum - last.policy_age_sum) / steps}
        return {}

    def _waits(self, state: RunState) -> dict[str, float]:
        """Seconds waited since the last point, by the name of the curve that shows their share."""
        waited = self._waited_seconds
        waits = {"waiting_for_evaluator_share": waited[Wait.EVALUATOR]}
        if actors := self._context.spec.actors.count:
            actors_waited = state.actors_waited_seconds - self._last_state.actors_waited_seconds
            waits["waiting_for_actors_share"] = waited[Wait.WARM_UP] + waited[Wait.ACTORS]
            waits["waiting_for_learner_share"] = actors_waited / actors
        return waits

    def _warn_once(self, warning: EventReport) -> None:
        if warning.reason not in self._warned:
            self._warned.add(warning.reason)
            log.warning("%s", warning.message)
            self._context.link.report(warning)
