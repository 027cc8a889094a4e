"""Moves the actors' limit on steps, and stops the run at its limit on updates or seconds."""

from replayforge.workers.learner.hooks.base import (
    NO_LIMITS,
    AfterLaunch,
    BetweenCalls,
    Hook,
    StepLimits,
)
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.replay.limiter import UNLIMITED, RateLimiter
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.step_budget import StepBudget


class BudgetHook(Hook):
    def __init__(self, context: Context, limiter: RateLimiter, buffer: ReplayBuffer) -> None:
        self._stop = context.spec.stop
        self._budget = StepBudget(context.link, context.spec)
        self._limiter = limiter
        self._buffer = buffer

    def between_calls(self, step: BetweenCalls) -> StepLimits:
        if step.state.stop is None:
            if step.position.updates >= (self._stop.updates or UNLIMITED):
                self._budget.stop("updates")
            elif step.position.seconds >= (self._stop.seconds or UNLIMITED):
                self._budget.stop("seconds")
        return NO_LIMITS

    def after_launch(self, step: AfterLaunch) -> None:
        position, starved = step.position, not step.agreed.has_items
        limit = self._limiter.step_limit(position.env_steps, position.updates, starved)
        replay_size = self._buffer.table.store.steps
        self._budget.set_limit(min(limit, step.limits.env_steps), position, replay_size)
