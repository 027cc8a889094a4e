"""An actor: reserves steps, collects them with the newest policy, and sends them to replay."""

import time

import numpy as np

from replayforge.policy.graph import ActingGraph
from replayforge.workers.actor.collector import Collector
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.lives import training_env
from replayforge.workers.replay.limiter import chunk_steps
from replayforge.workers.runtime.context import Context
from replayforge.workers.runtime.errors import STOP_REQUESTED, Interrupted, RedisFull
from replayforge.workers.transport.experience_writer import ExchangeReply, ExperienceWriter
from replayforge.workers.transport.step_budget import Grant
from replayforge.workers.transport.weights import WeightSource

_FLUSH_SECONDS = 1.0  # a chunk is sent after this long, even if it is short
_FULL_RETRY_SECONDS = 0.5
_MAX_CHUNK_BYTES = 2**25  # before compression


class Actor:
    def __init__(self, context: Context) -> None:
        spec, environment, count = context.spec, context.environment, context.spec.actors.envs
        self._context = context
        activity, per_life = context.activity, spec.env.end_on_life_loss
        self._envs = [
            training_env(make_env(spec.env, i, activity), environment, i, per_life, activity)
            for i in range(count)
        ]
        # A lane is an environment's index in the whole run, and its rank is that scaled to [0, 1].
        first_lane = context.link.worker.rank * count
        last_lane = spec.actors.count * count - 1
        self._ranks = np.arange(first_lane, first_lane + count) / max(1, last_lane)
        step_bytes = sum(x.size * np.dtype(x.dtype).itemsize for x in environment.observations)
        fitting_steps = max(count, _MAX_CHUNK_BYTES // max(1, step_bytes))
        self._chunk_steps = self._wanted_steps = min(chunk_steps(spec), fitting_steps)
        self._rng = np.random.default_rng(context.seed(0))
        self._collector = Collector(
            environment,
            self._envs,
            seeds=[context.seed(1, index) for index in range(count)],
            first_lane=first_lane,
            core_state_size=spec.agent.network.core_state_size,
            rng=self._rng,
        )
        self._writer = ExperienceWriter(context.link, spec)
        self._weights = WeightSource(context.link)
        self._graph: ActingGraph | None = None
        # With pinned initial weights, even the warm-up follows the policy.
        has_initial_policy = spec.initial_weights and spec.initial_weights.is_pinned
        self._random_steps = 0 if has_initial_policy else spec.replay.warmup_steps
        self._needs_policy = bool(has_initial_policy)

    def step(self) -> bool:
        context = self._context
        interrupted = context.interrupted
        wanted_steps = 0 if interrupted or self._needs_policy else self._wanted_steps
        grant, version, has_controller = self._exchange(wanted_steps)
        if grant.stopped:
            return True
        if interrupted:
            raise Interrupted(STOP_REQUESTED)
        if not has_controller:
            context.interrupted = True  # one more exchange hands the reservation back
        elif self._needs_policy and version:
            self._needs_policy = False
        elif grant.steps:
            context.link.set_waiting_for("")
            self._update_weights(version)
            self._collect(grant)
        else:
            context.link.set_waiting_for("the learner" if version else "the first policy")
            self._writer.budget.wait(grant, context.wait_seconds)
        return False

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _exchange(self, wanted_steps: int) -> ExchangeReply:
        """Keeps the chunk while Redis is full. If the actor must stop, the chunk is dropped, and
        its steps were never counted."""
        context, (chunk, returns) = self._context, self._collector.take_chunk()
        while True:
            try:
                reply = self._writer.exchange(chunk, returns, wanted_steps, self._weights.updates)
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
            self._graph = self._graph or ActingGraph(self._weights.graph())
            self._graph.load_weights(weights)

    def _collect(self, grant: Grant) -> None:
        context, now = self._context, self._context.clock.now
        started = now()
        deadline = started + _FLUSH_SECONDS

        def must_pause() -> bool:
            return context.interrupted or now() > deadline

        done = 0
        while done < grant.steps and not must_pause():
            env_steps, max_steps = grant.first_step + done, grant.steps - done
            graph = self._graph
            if (warmup_left := self._random_steps - env_steps) > 0:
                graph, max_steps = None, min(max_steps, warmup_left)
            elif graph:
                graph.explore(self._rng, env_steps, self._ranks, self._collector.episode_draws)
            done += self._collector.step(graph, max_steps, must_pause)
        if seconds := now() - started:  # a slow actor must not reserve steps that others could take
            affordable = done * _FLUSH_SECONDS / seconds
            self._wanted_steps = min(self._chunk_steps, max(1, int(affordable)))
