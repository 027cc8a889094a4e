"""An actor's dealings with the learner: chunks go out, and grants of steps and weights come in."""

import time

from replayforge.policy.graph import ActingGraph
from replayforge.workers.replay.chunk import Chunk
from replayforge.workers.replay.limiter import chunk_steps
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.errors import STOP_REQUESTED, Interrupted, RedisFull
from replayforge.workers.transport.experience_writer import ExchangeReply, ExperienceWriter
from replayforge.workers.transport.step_budget import Grant
from replayforge.workers.transport.weights import BYTES_PER_SECOND, WeightSource, node_cache

FLUSH_SECONDS = 1.0  # a chunk is sent after this long, even if it is short
_FULL_RETRY_SECONDS = 0.5
_MAX_CHUNK_BYTES = 2**25  # before compression


class LearnerLink:
    def __init__(self, context: Context) -> None:
        self._context, spec = context, context.spec
        self._writer = ExperienceWriter(context.link, spec)
        shares = spec.actors.count > 1 and not context.shares_process
        cache = node_cache(context.link.worker.experiment_id) if shares else None
        self._weights = WeightSource(context.link, cache, context.clock.delay(1 / BYTES_PER_SECOND))
        step_bytes = context.environment.observation_bytes
        self._fitting_steps = max(spec.actors.envs, _MAX_CHUNK_BYTES // max(1, step_bytes))
        self.graph: ActingGraph | None = None
        # With pinned initial weights, even the warm-up follows the policy.
        has_initial_policy = spec.initial_weights and spec.initial_weights.is_pinned
        self.random_steps = 0 if has_initial_policy else spec.replay.warmup_steps
        self._needs_policy = bool(has_initial_policy)

    @property
    def chunk_steps(self) -> int:
        """It changes when the run is scaled."""
        return min(chunk_steps(self._context.spec), self._fitting_steps)

    def exchange(self, chunk: Chunk | None, returns: list[float], wanted_steps: int) -> Grant:
        """Sends the chunk, and asks for steps. If some are wanted and none granted, waits a little.

        With a grant of steps, `graph` has the newest weights that the run's budget allows.
        """
        context = self._context
        interrupted = context.interrupted
        asked = 0 if interrupted or self._needs_policy else wanted_steps
        grant, version, has_controller = self._send(chunk, returns, asked)
        if grant.stopped:
            return grant
        if interrupted:
            raise Interrupted(STOP_REQUESTED)
        if not has_controller:
            context.interrupted = True  # one more exchange hands the reservation back
            return grant._replace(steps=0)
        if self._needs_policy and version:
            self._update_weights(version)
            if self._needs_policy:
                context.link.set_waiting_for("the first policy")
                time.sleep(context.wait_seconds)
        elif grant.steps:
            context.link.set_waiting_for("")
            self._update_weights(version)
            if self._needs_policy:  # the next exchange hands the reservation back
                return grant._replace(steps=0)
        elif wanted_steps:
            context.link.set_waiting_for("the learner" if version else "the first policy")
            self._writer.budget.wait(grant, context.wait_seconds)
        return grant

    def close(self) -> None:
        self._weights.close()

    def _send(self, chunk: Chunk | None, returns: list[float], wanted_steps: int) -> ExchangeReply:
        """Keeps the chunk while Redis is full. If the actor must stop, the chunk is dropped, and
        its steps were never counted."""
        context, policy = self._context, (self._weights.updates, self._weights.published_at)
        while True:
            try:
                reply = self._writer.exchange(chunk, returns, wanted_steps, *policy)
            except RedisFull:
                if not context.clock.can_wait:
                    raise
                state = context.link.state()
                if context.interrupted or state.stop or not state.has_controller:
                    chunk, returns, wanted_steps, context.interrupted = None, [], 0, True
                else:
                    context.activity.blocked_by = "redis_full"
                    time.sleep(_FULL_RETRY_SECONDS)
            else:
                context.activity.blocked_by = None
                return reply

    def _update_weights(self, version: bytes) -> None:
        if (weights := self._weights.fetch_if_changed(version)) is not None:
            if self.graph is None:
                spec = self._context.spec
                rounds = self.chunk_steps // spec.actors.envs  # weights change between chunks
                self.graph = ActingGraph(
                    self._weights.graph(), spec.replay.actor_priorities, rounds
                )
            self.graph.load_weights(bytes(weights))
        self._needs_policy = bool(version) and self.graph is None  # its turn has yet to come
