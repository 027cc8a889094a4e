"""What every kind of worker is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.artifacts import Artifacts
from replayforge.workers.runtime.activity import ActivityTracker
from replayforge.workers.runtime.clock import Clock, RealClock
from replayforge.workers.transport.link import Link

# Fixed numbers, so that a new role cannot change the results of an old seed.
_STREAMS = {Role.PROBE: 0, Role.ACTOR: 1, Role.LEARNER: 2, Role.EVALUATOR: 3}
_LONGEST_WAIT_SECONDS = 0.2


def derive_seed(run_seed: int, role: Role, *path: int) -> int:
    """Hashes rather than adds, so neighbouring seeds and workers share no stream."""
    sequence = np.random.SeedSequence(run_seed, spawn_key=(_STREAMS[role], len(path), *path))
    return int(sequence.generate_state(1)[0])


@dataclass
class Context:
    link: Link
    artifacts: Artifacts
    spec: ExperimentSpec
    probed: EnvironmentSpec | None
    clock: Clock = field(default_factory=RealClock)
    activity: ActivityTracker = field(default_factory=ActivityTracker)
    shares_process: bool = False  # with all other workers of the run, as in `run --inline`
    interrupted: bool = False
    machine_bytes: int | None = None  # given to the probe, where all workers share one machine

    @property
    def environment(self) -> EnvironmentSpec:
        assert self.probed is not None, "only the probe runs before the environment is known"
        return self.probed

    @property
    def wait_seconds(self) -> float:
        """How long one step may block."""
        return self.clock.delay(_LONGEST_WAIT_SECONDS)

    def seed(self, *path: int) -> int:
        """A seed that belongs to this attempt of this worker."""
        worker = self.link.worker
        return derive_seed(self.spec.seed, worker.role, worker.rank, worker.attempt, *path)


class Worker(Protocol):
    def step(self) -> bool:
        """Does a bounded piece of work. True once this worker's part of the run is done."""

    def close(self) -> None: ...


WorkerFactory = Callable[[Context], Worker]
