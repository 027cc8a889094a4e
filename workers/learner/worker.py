"""One learner process. A call is one run of the compiled function, which makes up to 64 updates.
While a call runs, the learner reads replay and samples for the next."""

import logging
import time
from collections.abc import Callable

import numpy as np

from replayforge.api_schema.status import Role
from replayforge.protocol.messages import Counters, RunState
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.async_trainer import AsyncTrainer, FinishedCall
from replayforge.workers.learner.checkpoint_writer import CheckpointWriter
from replayforge.workers.learner.devices import Devices
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.hooks import chief_hooks
from replayforge.workers.learner.hooks.base import AfterLaunch, BetweenCalls, Hook, StepLimits, Wait
from replayforge.workers.learner.replay_buffer import ReplayBuffer
from replayforge.workers.learner.replica_sync import ReplicaSync, ReplicaVote
from replayforge.workers.learner.startup import claim_devices, load_start, start_xla_cache
from replayforge.workers.learner.trainer import Batches, Trainer
from replayforge.workers.replay.limiter import RateLimiter
from replayforge.workers.replay.table import Sample
from replayforge.workers.runtime.context import Context, derive_seed
from replayforge.workers.runtime.errors import NO_CONTROLLER, STOP_REQUESTED, Interrupted

log = logging.getLogger(__name__)

_SAVE_PRIORITIES_SECONDS = 2.0


class Learner:
    """Every replica runs this loop. The chief, of rank 0, also runs the hooks."""

    def __init__(
        self,
        context: Context,
        make_trainer: Callable[[AgentBuilder, Devices], Trainer] = Trainer,
        make_exporter: Callable[[AgentBuilder], Exporter] = Exporter,
    ) -> None:
        self._context, spec = context, context.spec
        xla_cache = start_xla_cache(context)
        devices = claim_devices(context)
        is_chief = devices.share.rank == 0
        self._sync = ReplicaSync(devices)
        builder = AgentBuilder(spec, context.environment)
        self._trainer = trainer = make_trainer(builder, devices)
        start = load_start(context, trainer, self._sync, is_chief)
        self._updates = start.position.updates  # with those of the call in flight
        self._reward_unit = trainer.agent.reward_unit
        self._limiter = RateLimiter(spec, trainer.updates_per_call, context.link.state().updates)

        self._calls = AsyncTrainer(trainer, context.clock.executor())
        if xla_cache:
            xla_cache.restore(trainer.graph)
        compiling = self._calls.compile()
        exporter = make_exporter(builder) if is_chief else None
        compiling.result()

        writer = CheckpointWriter(context, start) if is_chief else None
        batch_shape = (trainer.updates_per_call, trainer.batch_size)
        self._buffer = buffer = ReplayBuffer(
            context,
            devices.share,
            batch_shape,
            start,
            writer.add_entry if writer else None,
            lambda: self._reward_unit,
        )
        buffer.restore_priorities(start.priorities)
        self._hooks: list[Hook] = []
        if exporter and writer:
            self._hooks = chief_hooks(
                context, trainer, exporter, buffer, writer, self._limiter, start.position
            )
        if xla_cache:
            self._hooks.append(xla_cache)

        self._sampling_seed = derive_seed(spec.seed, Role.LEARNER, devices.share.rank, 0)
        self._count_actors()
        self._priorities_saved_at = time.monotonic()
        self._started_at = time.monotonic() - context.link.state().seconds
        self._exited_together = False
        log.info("ready at update %d, %d per call", self._updates, trainer.updates_per_call)

    def step(self) -> bool:
        context, buffer, sync = self._context, self._buffer, self._sync

        # While the last call runs: read new steps, and sample the next call's batches.
        state = context.link.state()  # before the stream, so that no actor's last chunk is missed
        if context.set_actor_count(state.actor_count):
            self._count_actors()
        actors_are_done = state.stop is not None and self._actors <= state.finished
        buffer.read_stream(0.0 if self._calls.is_busy else context.wait_seconds / 4, self._updates)
        if actors_are_done:
            buffer.truncate_open_episodes()
        self._apply_results(self._calls.poll())
        owed = self._updates_owed(state, actors_are_done)
        has_items = buffer.table.has_items and (actors_are_done or not buffer.is_refilling)
        sample, reward_unit = self._sample(owed) if owed and has_items else (None, 0.0)
        finished = self._calls.wait()

        # Between calls: hooks may read the variables, and the replicas agree on the next call.
        # `sync.agreed` is still the previous vote. Updates are owed only if replay can serve them.
        is_caught_up = not (owed and self._limiter.is_on and sync.agreed.has_items)
        is_final = actors_are_done and not (owed and sync.agreed.may_get_items)
        between = BetweenCalls(self._position(state), state, is_caught_up, is_final)
        limits = StepLimits.tightest([hook.between_calls(between) for hook in self._hooks])
        vote = ReplicaVote(
            updates=min(owed if sample else 0, self._trainer.updates_per_call, limits.updates),
            env_steps=buffer.env_steps,
            queued_windows=buffer.queued_windows,
            oldest_row=buffer.table.store.oldest,
            has_items=has_items,
            may_get_items=has_items or not actors_are_done,
            is_done=is_final and not limits.waits_for_evaluator,
            may_continue=state.has_controller and not context.interrupted,
        )
        min_probabilities = sync.vote(vote, buffer.sampler.min_probabilities(sample), reward_unit)
        if sample and sync.agreed.updates and sync.agreed.may_continue:
            self._launch(sample, min_probabilities)

        # While the next call runs: use the last one's results, and tell the other workers.
        self._apply_results(finished)
        waiting_for = self._waiting_for(owed, limits)
        context.link.set_waiting_for(waiting_for)
        if time.monotonic() - self._priorities_saved_at > _SAVE_PRIORITIES_SECONDS:
            self._priorities_saved_at = time.monotonic()
            buffer.save_priorities()
        after = AfterLaunch(self._position(state), state, sync.agreed, limits, waiting_for)
        for hook in self._hooks:
            hook.after_launch(after)

        if sync.agreed.may_continue and not sync.agreed.is_done:
            return False
        self._exit_together()
        return True

    def close(self) -> None:
        self._calls.close()
        for hook in self._hooks:
            hook.close()
        if self._exited_together:  # TensorFlow aborts a replica whose peer leaves before it is done
            self._sync.barrier()

    def _count_actors(self) -> None:
        spec = self._context.spec
        self._actors = {f"{Role.ACTOR}-{rank}" for rank in range(spec.actors.count)}
        self._limiter.set_slack(spec)

    def _position(self, state: RunState) -> Counters:
        return Counters(
            env_steps=self._buffer.env_steps,
            updates=self._updates,
            seconds=time.monotonic() - self._started_at,
            episodes=self._buffer.episodes,
            rows=self._buffer.table.store.end or state.rows,
            has_seen_masks=state.has_seen_masks,
        )

    def _updates_owed(self, state: RunState, actors_are_done: bool) -> int:
        counts = self._buffer.env_steps, self._updates
        if actors_are_done:
            has_queued = self._buffer.queued_windows > 0
            return self._limiter.final_updates_owed(*counts, state.stop == "updates", has_queued)
        return self._limiter.updates_owed(*counts)

    def _sample(self, owed: int) -> tuple[Sample, float]:
        """The next call's batches, and the reward unit that this replica proposes for them. They
        are seeded by the update, so that a checkpoint needs no generator's state."""
        rng = np.random.default_rng([self._sampling_seed, self._updates])
        sample, unit = self._buffer.sampler.sample(rng), self._reward_unit
        if self._context.spec.agent.measures_rewards:
            updates = range(self._updates, self._updates + min(owed, len(sample.ids)))
            unit = self._buffer.reward_meter.unit_for(sample.windows["reward"], updates, unit)
        return sample._replace(windows=self._trainer.stage(sample.windows)), unit

    def _launch(self, sample: Sample, min_probabilities: np.ndarray) -> None:
        spec, agreed = self._context.spec, self._sync.agreed
        if self._sync.reward_unit != self._reward_unit:
            self._reward_unit = self._sync.reward_unit
            self._trainer.agent.set_reward_unit(self._reward_unit)
            log.info("from update %d, rewards are divided by %g", self._updates, self._reward_unit)
        steps = spec.schedule_steps(agreed.env_steps, self._updates)
        exponent = spec.replay.importance_exponent.at(steps)
        weights = self._buffer.sampler.weights(sample, min_probabilities, exponent)
        queued = self._buffer.take_queued(agreed.queued_windows, agreed.updates, weights.shape)
        batches = Batches(sample.windows, weights, queued)
        self._calls.launch(sample.ids[: agreed.updates], batches, self._updates, steps)
        self._updates += agreed.updates

    def _apply_results(self, call: FinishedCall | None) -> None:
        """Gives a call's priorities to replay, and its metrics to the hooks."""
        if call:
            self._buffer.update_priorities(call.ids, call.outcome.priorities)
            for hook in self._hooks:
                hook.on_outcome(call.outcome)

    def _waiting_for(self, owed: int, limits: StepLimits) -> Wait:
        if self._calls.is_busy:
            return Wait.NOTHING
        if limits.waits_for_evaluator:
            return Wait.EVALUATOR
        if self._buffer.is_refilling or not self._limiter.is_warm(self._buffer.env_steps):
            return Wait.WARM_UP
        if owed and self._buffer.table.has_items:
            return Wait.REPLICA
        return Wait.ACTORS if self._actors else Wait.NOTHING

    def _exit_together(self) -> None:
        """Saves the run with the other replicas. Raises `Interrupted` if work remains."""
        self._buffer.save_priorities()
        self._sync.barrier()  # so that the last checkpoint has every replica's priorities
        state = self._context.link.state()
        self._buffer.read_stream()  # what the actors sent as they stopped
        for hook in self._hooks:
            hook.on_exit(self._position(state), state)
        self._exited_together = True
        if not self._sync.agreed.is_done:
            raise Interrupted(STOP_REQUESTED if state.has_controller else NO_CONTROLLER)
