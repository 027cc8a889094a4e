"""One learner process. While a compiled call runs, it reads replay and samples for the next."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import keras
import numpy as np

from replayforge._api_schema.status import Role
from replayforge._exchange.messages import RunState, Tally
from replayforge._workers.context import Context
from replayforge._workers.errors import Interrupted
from replayforge._workers.learner import checkpoints
from replayforge._workers.learner.blueprint import Blueprint
from replayforge._workers.learner.chief import Chief
from replayforge._workers.learner.devices import Devices, limit_threads
from replayforge._workers.learner.exporter import Exporter
from replayforge._workers.learner.recorder import Recorder
from replayforge._workers.learner.trainer import Batches, Outcome, Trainer
from replayforge._workers.replay.follower import Follower
from replayforge._workers.replay.limiter import Limiter
from replayforge._workers.replay.queue import BEFORE_ALL, WindowQueue
from replayforge._workers.replay.store import RowStore
from replayforge._workers.replay.table import PrioritizedTable, Sample, Share, importance_weights

log = logging.getLogger(__name__)

_HOUSEKEEPING_SECONDS = 2.0


class Stance(NamedTuple):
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
    def __init__(self, context: Context) -> None:
        spec, link = context.spec, context.link
        self._context = context
        share = Share() if context.lockstep else Share(link.worker.rank, spec.learner.replicas)
        limit_threads(spec, context.environment)
        self._devices = Devices.claim(spec.learner, share)
        blueprint = Blueprint(spec, context.environment)
        self._trainer = trainer = Trainer(blueprint, self._devices)
        self._queue_cursor = keras.Variable(BEFORE_ALL, dtype="int64", trainable=False)
        variables = trainer.variables() | {"queue_cursor": self._queue_cursor}
        start = checkpoints.restore(context.artifacts, variables)
        self._updates = start.updates  # counting those of the call in flight
        self._executor = ThreadPoolExecutor(1)
        compiling = self._submit(trainer.compile)
        exporter = Exporter(blueprint) if share.rank == 0 else None
        compiling.result()

        state = link.state()
        store = RowStore(blueprint.schema, spec.replay.capacity)
        self._table = PrioritizedTable(store, blueprint.shape, spec.replay.priority_exponent, share)
        self._queue: WindowQueue | None = None
        if spec.agent.reads_each_step_once:
            cursor = tuple(self._queue_cursor.numpy().tolist())
            self._queue = WindowQueue(store, blueprint.shape, share, cursor)
        self._follower = Follower(link, self._table, state.origin_env_steps, self._queue)
        self._limiter = Limiter(spec, state, trainer.updates_per_call)
        self._rng = np.random.default_rng(context.seed(0))
        self._actors = {f"{Role.ACTOR}-{rank}" for rank in range(spec.actors.count)}
        self._call: Call | None = None
        self._agreed = Stance(0, 0, 0, 0, False, True, True, True)
        self._ended_together = False
        self._housekept = time.monotonic()
        self._chief: Chief | None = None
        if exporter:
            recorder = Recorder(link, trainer.algorithm, state, start)
            self._chief = Chief(context, exporter, variables, recorder, self._limiter, state, start)
        log.info("ready at update %d, %d per call", start.updates, trainer.updates_per_call)

    def step(self) -> bool:
        context, trainer = self._context, self._trainer
        state = context.link.state()
        drained = self._actors <= state.finished  # known before reading, so no chunk is missed
        self._follower.follow(0.0 if self._call else context.wait_seconds / 4)
        if drained:
            self._follower.truncate_open_episodes()
        owed = self._updates_owed(drained)
        sample = None
        if owed and self._table.has_items:
            sample = self._table.sample(self._rng, trainer.updates_per_call, trainer.batch_size)

        landed, self._call = self._call, None
        if landed:
            outcome = landed.outcome.result()
        stance = self._take_stance(state, owed if sample else 0, owed, drained)
        self._agree_and_launch(stance, sample)
        if landed:
            self._learn_from(landed.ids, outcome)
        self._report(state, owed)
        return self._conclude(state)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        if self._ended_together:  # TensorFlow aborts a replica whose peer leaves before it is done
            self._devices.gather(np.zeros(1))

    def _updates_owed(self, drained: bool) -> int:
        if drained and not self._limiter.is_on:
            return 0
        owed = self._limiter.updates_owed(self._follower.env_steps, self._updates)
        has_unread = self._queue and self._queue.waiting
        if drained and has_unread and self._updates < self._limiter.last_update:
            return max(owed, 1)
        return owed

    def _position(self, state: RunState) -> Tally:
        assert self._chief
        return Tally(
            env_steps=self._follower.env_steps,
            updates=self._updates,
            seconds=self._chief.seconds,
            episodes=state.episodes,
        )

    def _take_stance(self, state: RunState, ready: int, owed: int, drained: bool) -> Stance:
        updates, is_unfinished = min(ready, self._trainer.updates_per_call), True
        if chief := self._chief:
            position = self._position(state)
            is_caught_up = not (owed and self._limiter.is_on and self._agreed.has_items)
            updates = min(updates, chief.attend(position, state, is_caught_up))
            if drained and not (owed and self._agreed.may_get_items):
                is_unfinished = not chief.snapshot(position)
        return Stance(
            updates,
            self._follower.env_steps,
            self._queue.waiting if self._queue else 0,
            self._table.store.oldest,
            self._table.has_items,
            self._table.has_items or not drained,
            is_unfinished,
            state.has_controller and not self._context.interrupted,
        )

    def _agree_and_launch(self, stance: Stance, sample: Sample | None) -> None:
        least = (
            sample.probabilities.min(axis=1) if sample else np.ones(self._trainer.updates_per_call)
        )
        agreed = self._devices.gather(np.r_[stance, least]).min(axis=0)
        self._agreed = Stance(*agreed[: len(stance)].astype(int).tolist())
        count = self._agreed.updates
        if not (count and sample and self._agreed.is_uninterrupted):
            return
        env_steps, queued = self._agreed.env_steps, {}
        exponent = self._context.spec.replay.importance_exponent.at(env_steps)
        weights = importance_weights(sample.probabilities, agreed[len(stance) :], exponent)
        if self._queue:
            queued = self._queue.take(self._agreed.queued_windows, count, weights.shape)
            self._queue_cursor.assign(self._queue.cursor)
        batches = Batches(sample.windows, weights, queued)
        train = partial(self._trainer.train, batches, self._updates, count, env_steps)
        self._call = Call(sample.ids[:count], self._submit(train))
        self._updates += count

    def _submit(self, work: Callable[[], Outcome]) -> Future[Outcome]:
        if not self._context.lockstep:
            return self._executor.submit(work)
        done: Future[Outcome] = Future()
        done.set_result(work())  # in this thread, where a debugger can follow
        return done

    def _learn_from(self, ids: np.ndarray, outcome: Outcome) -> None:
        if self._context.spec.replay.priority_exponent:
            self._follower.update_priorities(ids.ravel(), outcome.priorities.ravel())
        if self._chief:
            self._chief.recorder.add(
                outcome.metrics | {"priority": outcome.priorities.mean(axis=1)}
            )

    def _report(self, state: RunState, owed: int) -> None:
        if self._call:
            waiting_for = ""
        elif self._chief and self._chief.is_held:
            waiting_for = "the evaluator"
        elif not self._limiter.is_warm(self._follower.env_steps):
            waiting_for = "the warm-up steps"
        else:
            waiting_for = "another replica" if owed and self._table.has_items else "the actors"
        self._context.link.wait_for(waiting_for)
        if chief := self._chief:
            position = self._position(state)
            chief.steer(position, self._table.store.steps, starved=not self._agreed.has_items)
            if chief.is_point_due(position):
                self._record(state)
        if time.monotonic() - self._housekept > _HOUSEKEEPING_SECONDS:
            self._housekept = time.monotonic()
            self._follower.save_priorities()
            if self._chief:
                self._follower.trim(self._agreed.oldest_row)

    def _record(self, state: RunState) -> None:
        assert self._chief
        gauges = {
            "replay_size": float(self._table.store.steps),
            "dropped_priorities": float(self._table.dropped_priorities),
        }
        self._chief.recorder.record(state, self._position(state), gauges)

    def _conclude(self, state: RunState) -> bool:
        if self._agreed.is_unfinished and self._agreed.is_uninterrupted:
            return False
        self._follower.save_priorities()
        if self._chief:
            self._chief.checkpoint(self._position(state))
            self._record(state)
        self._ended_together = True
        if self._agreed.is_unfinished:
            raise Interrupted("it was told to" if state.has_controller else "no controller is left")
        return True
