"""A run's replay on a real Redis: the learner's own `ReplayBuffer`, and simulated actors."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from harness.lockstep import Run
from replayforge.api_schema.status import Role
from replayforge.service.host.private_redis import PrivateRedis
from replayforge.workers.learner.checkpoints import Checkpoint
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.replay.chunk import Chunk, columns_of, row_schema
from replayforge.workers.replay.limiter import chunk_steps
from replayforge.workers.replay.table import ReplicaShard
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.connection import connect_worker
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_writer import ExperienceWriter

EPISODE_STEPS = 200


@contextmanager
def probed_run(document: dict[str, Any]) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as folder:
        server = PrivateRedis(Path(folder, "redis"))
        server.ensure_running()
        try:
            yield Run(server.url, folder, document).probe()
        finally:
            server.stop()


def new_link(run: Run, role: Role, rank: int = 0) -> ControlLink:
    return ControlLink(connect_worker(run.redis_url), run.assign(role, rank))


class LearnerSide:
    """Does a learner's work on replay, one batch at a time, with no training."""

    def __init__(self, run: Run) -> None:
        self._link = new_link(run, Role.LEARNER)
        context = Context(self._link, run.artifacts, run.spec, run.environment)
        batches = (1, run.spec.agent.batch_size)
        self.experience = ReplayBuffer(context, ReplicaShard(), batches, Checkpoint())
        self._rng = np.random.default_rng(0)

    def read(self) -> int:
        """Reads new chunks, and returns the number of steps in them."""
        before = self.experience.steps_read
        self._link.state()
        self.experience.read_stream()
        return self.experience.steps_read - before

    def sample_and_reprioritize(self) -> int:
        sampler = self.experience.sampler
        sample = sampler.sample(self._rng)
        sampler.weights(sample, sampler.min_probabilities(sample), exponent=0.5)
        self.experience.update_priorities(
            sample.ids, self._rng.random(sample.ids.shape, np.float32)
        )
        return sample.ids.size

    def housekeep(self) -> None:
        self.experience.save_priorities()
        self.experience.trim(self.experience.table.store.oldest)

    def per_second(self, work: Callable[[], int], seconds: float) -> float:
        """The rate of `work`, counting the housekeeping that a learner does every two seconds."""
        done, started = 0, time.perf_counter()
        while time.perf_counter() - started < seconds:
            done += work()
        self.housekeep()
        return done / (time.perf_counter() - started)


class SimulatedActor:
    """Records and sends steps as an actor does, with random numbers for observations."""

    def __init__(self, run: Run, rank: int) -> None:
        envs = run.spec.actors.envs
        self._writer = ExperienceWriter(new_link(run, Role.ACTOR, rank), run.spec)
        self._schema = row_schema(run.environment, state_size=0)
        self._lanes = range(rank * envs, (rank + 1) * envs)
        self._steps = chunk_steps(run.spec)
        shape = (self._steps // envs, envs, *run.environment.observations[0].shape)
        rounds = np.random.default_rng(rank).standard_normal(shape, np.float32)
        self._rounds = [list(observations) for observations in rounds]
        self._position = 0

    def send(self) -> None:
        cells: list[object] = []
        for observations in self._rounds:
            position, is_last = self._position, self._position == EPISODE_STEPS
            for lane, observation in zip(self._lanes, observations, strict=True):
                cells += lane, position, 1, 1.0, False, is_last, observation.tobytes()
            self._position = 0 if is_last else position + 1
        self._writer.exchange(Chunk.from_rows(columns_of(cells, self._schema)), [], self._steps)
