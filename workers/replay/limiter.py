"""The rate limiter: the arithmetic that holds `samples_per_insert`, whichever side is faster.

The learner makes only the updates that it owes, and sets a limit on the actors' steps. Both sides
can move by a single step or update, and the limit always leaves room for the next update, so they
cannot deadlock.
"""

import math
from fractions import Fraction

from replayforge.api_schema.spec import ExperimentSpec

UNLIMITED = 2**52
_LONG_CHUNK_STEPS = 1024
_UPDATES_PER_CHUNK = 4


def chunk_steps(spec: ExperimentSpec) -> int:
    """The most steps in a chunk. Long chunks cost less per step, and are used where they delay
    only a few updates. Replay evicts whole chunks, so they stay small beside its capacity."""
    envs, ratio = spec.actors.envs, spec.replay.samples_per_insert
    long_chunk = _UPDATES_PER_CHUNK * spec.steps_per_batch / ratio if ratio else _LONG_CHUNK_STEPS
    rounds = max(8, math.ceil(64 / envs), int(min(long_chunk, _LONG_CHUNK_STEPS)) // envs)
    all_actors = spec.replay.capacity // 4
    if spec.actors.count > 1:  # each actor should get its share of the steps before an evaluation
        all_actors = min(all_actors, spec.evaluation.every_env_steps or all_actors)
    return max(1, min(envs * rounds, all_actors // max(1, spec.actors.count)))


class RateLimiter:
    def __init__(
        self, spec: ExperimentSpec, updates_per_call: int, reported_updates: int = 0
    ) -> None:
        """`reported_updates` is the count that earlier attempts of the learner had reached."""
        ratio = spec.replay.samples_per_insert
        self._warmup_steps = spec.replay.warmup_steps
        self._max_updates = spec.stop.updates or UNLIMITED
        self._reported_updates = reported_updates
        self._steps_per_update = spec.steps_per_batch / Fraction(str(ratio)) if ratio else None
        self._updates_per_call = updates_per_call
        self.set_slack(spec)

    def set_slack(self, spec: ExperimentSpec) -> None:
        """The actors' lead: a call to run, a call to be sampled meanwhile, and a chunk each."""
        self._slack = spec.actors.count * chunk_steps(spec)
        if self._steps_per_update:
            self._slack += math.ceil(2 * self._updates_per_call * self._steps_per_update)
        else:
            self._slack = max(self._slack, spec.replay.capacity // 4)

    @property
    def is_on(self) -> bool:
        return self._steps_per_update is not None

    def is_warm(self, env_steps: int) -> bool:
        return env_steps >= self._warmup_steps

    def updates_owed(self, env_steps: int, updates: int) -> int:
        if not self.is_warm(env_steps):
            return 0
        due = self._max_updates
        if self._steps_per_update:
            earned = (env_steps - self._warmup_steps) // self._steps_per_update
            due = min(due, earned)
        return max(0, due - updates)

    def final_updates_owed(
        self, env_steps: int, updates: int, stopped_by_updates: bool, has_queued_windows: bool
    ) -> int:
        """As `updates_owed`, once the run has stopped and the actors have sent their last steps."""
        if not self.is_on and not stopped_by_updates:  # only what a restart undid is made up
            return max(0, self._reported_updates - updates)
        must_empty_queue = has_queued_windows and updates < self._max_updates
        return max(self.updates_owed(env_steps, updates), int(must_empty_queue))

    def step_limit(self, env_steps: int, updates: int, starved: bool) -> int:
        """`env_steps` is what the learner has read. A `starved` learner has no complete window yet,
        and would deadlock if the actors waited for its updates."""
        if starved or not self._steps_per_update:
            return env_steps + self._slack
        return min(self._steps_for(updates) + self._slack, self._steps_for(self._max_updates))

    def _steps_for(self, updates: int) -> int:
        assert self._steps_per_update
        return self._warmup_steps + math.ceil(updates * self._steps_per_update)
