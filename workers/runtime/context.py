"""What a worker of any role is given, and what it must provide."""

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
from replayforge.workers.transport.control_link import ControlLink

# Fixed numbers, so that a new role cannot change the results of an old seed.
_SEED_STREAMS = {Role.PROBE: 0, Role.ACTOR: 1, Role.LEARNER: 2, Role.EVALUATOR: 3}
_MAX_WAIT_SECONDS = 0.2


def derive_seed(run_seed: int, role: Role, *path: int) -> int:
    """A hash of its arguments, so that neighbouring seeds and workers share no random stream."""
    sequence = np.random.SeedSequence(run_seed, spawn_key=(_SEED_STREAMS[role], len(path), *path))
    return int(sequence.generate_state(1)[0])


@dataclass
class Context:
    link: ControlLink
    artifacts: Artifacts
    spec: ExperimentSpec
    probed: EnvironmentSpec | None  # None for the probe of a new run
    clock: Clock = field(default_factory=RealClock)
    activity: ActivityTracker = field(default_factory=ActivityTracker)
    shares_process: bool = False  # with all other workers of the run, as in `run --inline`
    interrupted: bool = False  # the worker must save what it holds, and raise `Interrupted`
    machine_bytes: int | None = None  # for the probe: the memory that all workers must share

    @property
    def environment(self) -> EnvironmentSpec:
        assert self.probed is not None, "only the probe runs before the environment is known"
        return self.probed

    @property
    def wait_seconds(self) -> float:
        """How long one `Worker.step` may block."""
        return self.clock.delay(_MAX_WAIT_SECONDS)

    def set_actor_count(self, count: int) -> bool:
        """Brings `spec` up to date with `RunState.actor_count`. True if the run was scaled."""
        is_scaled = count not in (0, self.spec.actors.count)
        if is_scaled:
            self.spec = self.spec.replace_at("actors.count", count)
        return is_scaled

    def seed(self, *path: int) -> int:
        """A seed that belongs to this attempt of this worker."""
        worker = self.link.worker
        return derive_seed(self.spec.seed, worker.role, worker.rank, worker.attempt, *path)


class Worker(Protocol):
    def step(self) -> bool:
        """Does a bounded piece of work. True once this worker's part of the run is done."""

    def close(self) -> None: ...


WorkerFactory = Callable[[Context], Worker]
