"""One learner process. While a compiled call runs, it reads replay and samples for the next."""

import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import numpy as np

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import Counters, DeviceChosen, Noted, RunState
from replayforge.system.network_namespace import REFUSAL_VARIABLE
from replayforge.workers.learner import checkpoints, recorder
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.chief import Chief
from replayforge.workers.learner.devices import Devices, limit_threads
from replayforge.workers.learner.experience import Experience
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.gpus import describe_device, select_gpus
from replayforge.workers.learner.saver import Saver
from replayforge.workers.learner.trainer import Batches, Outcome, Trainer
from replayforge.workers.replay.limiter import Limiter
from replayforge.workers.replay.table import Sample, Share
from replayforge.workers.runtime.context import Context, derive_seed
from replayforge.workers.runtime.errors import Interrupted

log = logging.getLogger(__name__)

_HOUSEKEEPING_SECONDS = 2.0


class ReplicaVote(NamedTuple):
    """What a replica could do next. All act on the least of each field, or one would hang."""

    updates: int
    env_steps: int
    queued_windows: int
    oldest_row: int
    has_items: bool
    may_get_items: bool
    is_unfinished: bool
    is_uninterrupted: bool


class Call(NamedTuple):
    ids: np.ndarray
    outcome: Future[Outcome]


class Learner:
    def __init__(
        self,
        context: Context,
        make_trainer: Callable[[AgentBuilder, Devices], Trainer] = Trainer,
        make_exporter: Callable[[AgentBuilder], Exporter] = Exporter,
    ) -> None:
        spec, link = context.spec, context.link
        self._context = context
        share = (
            Share() if context.shares_process else Share(link.worker.rank, spec.learner.replicas)
        )
        self._devices = self._claim_devices(share)
        builder = AgentBuilder(spec, context.environment)
        self._trainer = trainer = make_trainer(builder, self._devices)
        start = checkpoints.restore(context.artifacts, trainer.variables()) or self._start_afresh()
        if share.rank == 0:
            self._warn_of_damage(start.position)
        self._updates = start.position.updates  # counting those of the call in flight
        self._updates_before = link.state().updates  # an earlier attempt's, to be made again
        self._executor = context.clock.executor()
        compiling = self._submit(trainer.compile)
        exporter = make_exporter(builder) if share.rank == 0 else None
        compiling.result()

        saver = Saver(context, start) if exporter else None
        batches = (trainer.updates_per_call, trainer.batch_size)
        self._experience = experience = Experience(
            context, share, batches, start.position, start.replay, saver.keep if saver else None
        )
        experience.restore_priorities(start.priorities)
        self._table, self._follower = experience.table, experience.follower
        self._limiter = Limiter(spec, trainer.updates_per_call)
        self._sampling_seed = derive_seed(spec.seed, Role.LEARNER, share.rank, 0)
        self._actors = {f"{Role.ACTOR}-{rank}" for rank in range(spec.actors.count)}
        self._call: Call | None = None
        self._agreed = ReplicaVote(0, 0, 0, 0, False, True, True, True)
        self._ended_together = False
        self._housekept = time.monotonic()
        self._chief: Chief | None = None
        if exporter and saver:
            self._chief = Chief(
                context, trainer, experience, exporter, saver, self._limiter, start.position
            )
        self._recorded = (time.monotonic(), trainer.busy_seconds)
        log.info("ready at update %d, %d per call", self._updates, trainer.updates_per_call)

    def step(self) -> bool:
        context = self._context
        state = context.link.state()
        # Known before reading, so that no chunk is missed.
        drained = self._actors <= state.finished and state.stop is not None
        self._follower.follow(0.0 if self._call else context.wait_seconds / 4, self._updates)
        if drained:
            self._follower.truncate_open_episodes()
        if self._call and self._call.outcome.done():
            self._learn_from(self._land())
        owed = self._updates_owed(drained, state)
        sample = None
        has_items = self._table.has_items and (drained or not self._experience.is_refilling)
        if owed and has_items:
            rng = np.random.default_rng([self._sampling_seed, self._updates])
            sample = self._experience.sampler.sample(rng)
            sample = sample._replace(windows=self._trainer.stage(sample.windows))

        landed = self._land()
        stance = self._take_stance(state, has_items, owed, drained)
        self._agree_and_launch(stance, sample)
        if self._chief:
            self._chief.publish()
        self._learn_from(landed)
        self._report(state, owed)
        return self._conclude(state)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        if self._chief:
            self._chief.saver.close()
        if self._ended_together:  # TensorFlow aborts a replica whose peer leaves before it is done
            self._devices.gather(np.zeros(1))

    def _claim_devices(self, share: Share) -> Devices:
        spec, link = self._context.spec, self._context.link
        limit_threads(spec, self._context.environment)
        why_no_gpu = select_gpus(spec.learner.gpus)
        link.report(DeviceChosen(device=describe_device(share.processes, why_no_gpu)))
        if share.rank == 0 and (refusal := os.environ.get(REFUSAL_VARIABLE)):
            message = (
                f"This system gives the learner's replicas no network namespace ({refusal}). Other "
                "users of this machine or container can run code through the port between them."
            )
            link.report(Noted(level="warning", reason=Reason.REPLICA_PORT_OPEN, message=message))
        return Devices.claim(spec.learner, share)

    def _warn_of_damage(self, start: Counters) -> None:
        artifacts = self._context.artifacts
        if names := [x for x in artifacts.checkpoints() if x > artifacts.checkpoint(start)]:
            message = f"{names[-1]} is damaged, so training goes on from update {start.updates}."
            warning = Noted(level="warning", reason=Reason.CHECKPOINT_DAMAGED, message=message)
            self._context.link.report(warning)

    def _start_afresh(self) -> checkpoints.Checkpoint:
        context, variables = self._context, self._trainer.algorithm.variables()
        if source := context.spec.initial_weights:
            names = ", ".join(checkpoints.borrow(context.artifacts.url, source, variables))
            total = sum(float(x.sum()) for x in checkpoints.read_values(variables).values())
            if np.ptp(self._devices.gather(np.array([total]))):
                raise RuntimeError(f"{source.experiment} saved new weights while they were read")
            if self._devices.share.rank == 0:
                message = f"Starts with {names} from {source.experiment}."
                context.link.report(
                    Noted(level="info", reason=Reason.INITIAL_WEIGHTS, message=message)
                )
        return checkpoints.Checkpoint()

    def _updates_owed(self, drained: bool, state: RunState) -> int:
        if drained and not self._limiter.is_on and state.stop != "updates":
            return max(0, self._updates_before - self._updates)
        owed = self._limiter.updates_owed(self._follower.env_steps, self._updates)
        queue = self._experience.queue
        if drained and queue and queue.waiting and self._updates < self._limiter.last_update:
            return max(owed, 1)
        return owed

    def _position(self, state: RunState) -> Counters:
        assert self._chief
        return Counters(
            env_steps=self._follower.env_steps,
            updates=self._updates,
            seconds=self._chief.seconds,
            episodes=self._follower.episodes,
            rows=self._table.store.end or state.rows,
        )

    def _take_stance(
        self, state: RunState, has_items: bool, owed: int, drained: bool
    ) -> ReplicaVote:
        updates, is_unfinished = min(owed * has_items, self._trainer.updates_per_call), True
        if chief := self._chief:
            position = self._position(state)
            is_caught_up = not (owed and self._limiter.is_on and self._agreed.has_items)
            updates = min(updates, chief.attend(position, state, is_caught_up))
            if drained and not (owed and self._agreed.may_get_items):
                is_unfinished = not chief.snapshot(position)
        queue = self._experience.queue
        return ReplicaVote(
            updates,
            self._follower.env_steps,
            queue.waiting if queue else 0,
            self._table.store.oldest,
            has_items,
            has_items or not drained,
            is_unfinished,
            state.has_controller and not self._context.interrupted,
        )

    def _agree_and_launch(self, stance: ReplicaVote, sample: Sample | None) -> None:
        spec, sampler = self._context.spec, self._experience.sampler
        least = sampler.least_probabilities(sample)
        agreed = self._devices.gather(np.r_[stance, least]).min(axis=0)
        self._agreed = ReplicaVote(*agreed[: len(stance)].astype(int).tolist())
        count = self._agreed.updates
        if not (count and sample and self._agreed.is_uninterrupted):
            return
        steps = spec.schedule_steps(self._agreed.env_steps, self._updates)
        exponent = spec.replay.importance_exponent.at(steps)
        weights = sampler.weights(sample, agreed[len(stance) :], exponent)
        queued = self._experience.take_queued(self._agreed.queued_windows, count, weights.shape)
        batches = Batches(sample.windows, weights, queued)
        train = partial(self._trainer.train, batches, self._updates, count, steps)
        self._call = Call(sample.ids[:count], self._submit(train))
        self._updates += count

    def _submit(self, work: Callable[[], Outcome]) -> Future[Outcome]:
        self._trainer.is_launched.clear()
        future = self._executor.submit(work)
        future.add_done_callback(lambda _: self._trainer.is_launched.set())  # if it fails
        self._trainer.is_launched.wait()  # or this thread would keep the interpreter from it
        return future

    def _land(self) -> Call | None:
        """Waits for the call in flight."""
        call, self._call = self._call, None
        if call:
            call.outcome.result()
        return call

    def _learn_from(self, call: Call | None) -> None:
        if call is None:
            return
        priorities, metrics = call.outcome.result()
        self._experience.update_priorities(call.ids, priorities)
        if self._chief:
            self._chief.recorder.add(metrics, priorities)

    def _report(self, state: RunState, owed: int) -> None:
        if self._call:
            waiting_for = ""
        elif self._chief and self._chief.is_held:
            waiting_for = recorder.EVALUATOR
        elif self._experience.is_refilling or not self._limiter.is_warm(self._follower.env_steps):
            waiting_for = recorder.WARM_UP
        elif owed and self._table.has_items:
            waiting_for = "another replica"
        else:
            waiting_for = recorder.ACTORS if self._actors else ""
        self._context.link.wait_for(waiting_for)
        if chief := self._chief:
            chief.recorder.wait_for(waiting_for)
            position = self._position(state)
            chief.steer(position, self._table.store.steps, starved=not self._agreed.has_items)
            if chief.is_point_due(position):
                self._record(state)
        if time.monotonic() - self._housekept > _HOUSEKEEPING_SECONDS:
            self._housekept = time.monotonic()
            self._experience.save_priorities()
            if self._chief:
                self._experience.trim(self._agreed.oldest_row)

    def _record(self, state: RunState) -> None:
        assert self._chief
        before, self._recorded = self._recorded, (time.monotonic(), self._trainer.busy_seconds)
        seconds, busy_seconds = np.subtract(self._recorded, before)
        gauges = {
            "outside_update_share": float(max(0.0, 1 - busy_seconds / seconds)),
            "replay_size": float(self._table.store.steps),
            "dropped_priorities": float(self._table.dropped_priorities),
        }
        if (lag := self._follower.take_policy_lag()) is not None:
            gauges["policy_lag"] = lag
        self._chief.recorder.record(state, self._position(state), gauges)

    def _conclude(self, state: RunState) -> bool:
        if self._agreed.is_unfinished and self._agreed.is_uninterrupted:
            return False
        self._experience.save_priorities()
        self._devices.gather(np.zeros(1))  # now the checkpoint finds every replica's priorities
        if self._chief:
            state = self._context.link.state()
            self._follower.follow(0.0)  # what the actors sent as they stopped
            self._chief.checkpoint(self._position(state))
            self._chief.saver.wait()
            self._record(state)
        self._ended_together = True
        if self._agreed.is_unfinished:
            raise Interrupted("it was told to" if state.has_controller else "no controller is left")
        return True
