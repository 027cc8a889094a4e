"""An actor: reserves steps, collects them with the newest policy, and sends them to replay."""

from contextlib import ExitStack, closing

import numpy as np

from replayforge.workers.actor.collector import Collector
from replayforge.workers.actor.external_actor import ExternalActor
from replayforge.workers.actor.learner_link import FLUSH_SECONDS, LearnerLink
from replayforge.workers.actor.vector_collector import VectorCollector
from replayforge.workers.envs.build import make_env, make_vector_env
from replayforge.workers.envs.lives import training_env
from replayforge.workers.envs.native import NativeEnvs
from replayforge.workers.envs.subprocesses import SubprocessEnvs
from replayforge.workers.runtime.context import Context, Worker
from replayforge.workers.transport.step_budget import Grant


def make_actor(context: Context) -> Worker:
    return ExternalActor(context) if context.spec.env.external else Actor(context)


class Actor:
    def __init__(self, context: Context) -> None:
        count = context.spec.actors.envs
        self._context = context
        # A lane is an environment's index in the whole run, and its rank is that scaled to [0, 1].
        first_lane = context.link.worker.rank * count
        self._lanes = np.arange(first_lane, first_lane + count)
        self._rng = np.random.default_rng(context.seed(0))
        with ExitStack() as envs:  # closes them if one fails to start
            self._collector = self._make_collector(first_lane, envs)
            self._envs = envs.pop_all()
        self._learner = LearnerLink(context)
        self._wanted_steps = self._learner.chunk_steps

    def step(self) -> bool:
        self._context.set_actor_count(self._context.link.actor_count)
        grant = self._learner.exchange(*self._collector.take_chunk(), self._wanted_steps)
        if grant.steps:
            self._collect(grant)
        return bool(grant.stopped)

    def close(self) -> None:
        self._learner.close()
        self._envs.close()

    def _make_collector(self, first_lane: int, opened: ExitStack) -> Collector | VectorCollector:
        context = self._context
        spec, environment, activity = context.spec, context.environment, context.activity
        seeds = [context.seed(1, index) for index in range(spec.actors.envs)]
        state_size = spec.agent.network.core_state_size
        shared = first_lane, state_size, self._rng, spec.replay.actor_priorities
        if spec.actors.vectorization == "native":
            vector = opened.enter_context(closing(make_vector_env(spec.env, len(seeds), activity)))
            native = NativeEnvs(vector, environment, seeds[0], activity)
            return VectorCollector(environment, native, *shared)
        if spec.actors.vectorization == "subprocess":
            children = SubprocessEnvs(spec.env, environment, seeds, activity)
            opened.callback(children.close)
            return VectorCollector(environment, children, *shared)
        envs = []
        for index in range(len(seeds)):
            env = opened.enter_context(closing(make_env(spec.env, index, activity)))
            envs.append(training_env(env, environment, index, spec.env.end_on_life_loss, activity))
        return Collector(environment, envs, seeds, *shared)

    def _collect(self, grant: Grant) -> None:
        context, learner, now = self._context, self._learner, self._context.clock.now
        started = now()
        deadline = started + FLUSH_SECONDS
        ranks = self._lanes / max(1, context.spec.actors.count * len(self._lanes) - 1)

        def must_pause() -> bool:
            return context.interrupted or now() > deadline

        done = 0
        while done < grant.steps and not must_pause():
            env_steps, max_steps = grant.first_step + done, grant.steps - done
            graph = learner.graph
            if (warmup_left := learner.random_steps - env_steps) > 0:
                graph, max_steps = None, min(max_steps, warmup_left)
            elif graph:
                graph.explore(self._rng, env_steps, ranks, self._collector.episode_draws)
            done += self._collector.step(graph, max_steps, must_pause)
        if seconds := now() - started:  # a slow actor must not reserve steps that others could take
            affordable = done * FLUSH_SECONDS / seconds
            self._wanted_steps = min(learner.chunk_steps, max(1, int(affordable)))
