"""The arithmetic that holds `samples_per_insert`, whichever side is faster.

The learner makes only the updates that it owes, and publishes a limit on steps that actors
reserve against. Both sides can move by a single step or update, and the limit always leaves room
for the next update, so they cannot wait for each other.
"""

import math
from fractions import Fraction

from replayforge.api_schema.spec import ExperimentSpec

UNLIMITED = 2**52
_LONG_CHUNK_STEPS = 1024
_UPDATES_PER_CHUNK = 4


def chunk_steps(spec: ExperimentSpec) -> int:
    """The most steps in a chunk. Longer ones cost less per step, and are used where they hold
    back no more than a few updates. Replay evicts whole chunks, so they stay small beside it."""
    envs, ratio = spec.actors.envs, spec.replay.samples_per_insert
    unhurried = _UPDATES_PER_CHUNK * spec.steps_per_batch / ratio if ratio else _LONG_CHUNK_STEPS
    rounds = max(8, math.ceil(64 / envs), int(min(unhurried, _LONG_CHUNK_STEPS)) // envs)
    shared = spec.replay.capacity // 4
    if spec.actors.count > 1:  # each should get its share of the steps before an evaluation
        shared = min(shared, spec.evaluation.every_env_steps or shared)
    return max(1, min(envs * rounds, shared // max(1, spec.actors.count)))


class Limiter:
    def __init__(self, spec: ExperimentSpec, updates_per_call: int) -> None:
        ratio = spec.replay.samples_per_insert
        self.first_step = spec.replay.warmup_steps
        self.last_update = spec.stop.updates or UNLIMITED
        self._steps_per_update = spec.steps_per_batch / Fraction(str(ratio)) if ratio else None
        # Enough for one call to run while the next is sampled, and every actor fills a chunk.
        self._slack = spec.actors.count * chunk_steps(spec)
        if self._steps_per_update:
            self._slack += math.ceil(2 * updates_per_call * self._steps_per_update)
        else:
            self._slack = max(self._slack, spec.replay.capacity // 4)

    @property
    def is_on(self) -> bool:
        return self._steps_per_update is not None

    def is_warm(self, env_steps: int) -> bool:
        return env_steps >= self.first_step

    def updates_owed(self, env_steps: int, updates: int) -> int:
        if not self.is_warm(env_steps):
            return 0
        due = self.last_update
        if self._steps_per_update:
            earned = (env_steps - self.first_step) // self._steps_per_update
            due = min(due, earned)
        return max(0, due - updates)

    def step_limit(self, env_steps: int, updates: int, starved: bool) -> int:
        """`env_steps` is what the learner has read. A `starved` one has no whole window yet, and
        would wait for ever if the actors waited for its updates."""
        if starved or not self._steps_per_update:
            return env_steps + self._slack
        return min(self._steps_for(updates) + self._slack, self._steps_for(self.last_update))

    def _steps_for(self, updates: int) -> int:
        assert self._steps_per_update
        return self.first_step + math.ceil(updates * self._steps_per_update)
