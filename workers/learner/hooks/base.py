"""What the learner's loop tells a hook, and what a hook may ask of the loop."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from replayforge.protocol.messages import Counters, RunState
from replayforge.workers.learner.replica_sync import ReplicaVote
from replayforge.workers.learner.trainer import TrainResult
from replayforge.workers.replay.limiter import UNLIMITED


class Wait(StrEnum):
    """What the learner waits for, in the words that users see."""

    NOTHING = ""
    WARM_UP = "the warm-up steps"
    ACTORS = "the actors"
    EVALUATOR = "the evaluator"
    REPLICA = "another replica"


class StepLimits(NamedTuple):
    """How far the run may go before a hook must be called again."""

    updates: int = UNLIMITED  # in the next call
    env_steps: int = UNLIMITED  # in the whole run
    waits_for_evaluator: bool = False  # if so, the run may not end either

    @classmethod
    def tightest(cls, limits: Sequence["StepLimits"]) -> "StepLimits":
        updates, env_steps, waits = zip(NO_LIMITS, *limits, strict=True)
        return cls(min(updates), min(env_steps), any(waits))


NO_LIMITS = StepLimits()


class BetweenCalls(NamedTuple):
    position: Counters
    state: RunState
    is_caught_up: bool  # the learner has made every update that the steps so far call for
    is_final: bool  # the actors have finished, and no update is left to make


class AfterLaunch(NamedTuple):
    position: Counters  # counts the updates of the call in flight
    state: RunState
    agreed: ReplicaVote
    limits: StepLimits
    waiting_for: Wait


class Hook:
    def between_calls(self, step: BetweenCalls) -> StepLimits:
        """No call is running, so the variables may be read. Training stands still meanwhile."""
        return NO_LIMITS

    def after_launch(self, step: AfterLaunch) -> None:
        """A call may be running, so the variables must not be read."""

    def on_outcome(self, outcome: TrainResult) -> None:
        """Takes the results of a finished call. The next one may be running."""

    def on_exit(self, position: Counters, state: RunState) -> None:
        """The run has ended, or was interrupted in good order. No call is running."""

    def close(self) -> None:
        """Frees resources. It is also called after a failure."""
