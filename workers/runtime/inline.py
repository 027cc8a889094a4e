"""Workers that share one thread, so that one seed gives one result."""

from replayforge.workers.runtime.clock import LockstepClock
from replayforge.workers.runtime.runner import Runner


class InlineWorker(Runner):
    """Step a run's workers in turn, always in the same order. One learner takes the whole batch."""

    clock = LockstepClock()
    shares_process = True
