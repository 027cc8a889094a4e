"""The actor of a run with `env.external`: it answers callers' steps, and sends them to replay."""

import time

import numpy as np

from replayforge.protocol.steps import Call
from replayforge.workers.actor.external_collector import ExternalCollector
from replayforge.workers.actor.learner_link import FLUSH_SECONDS, LearnerLink
from replayforge.workers.external.server import StepServer
from replayforge.workers.runtime.context import Context
from replayforge.workers.transport.step_budget import Grant


class ExternalActor:
    """It reserves steps only while callers are active, or it would hold up the other actors."""

    def __init__(self, context: Context) -> None:
        self._context, spec = context, context.spec
        self._learner = LearnerLink(context)
        self._collector = ExternalCollector(
            spec,
            context.environment,
            first_lane=context.link.worker.rank * spec.env.max_open_episodes,
            rng=np.random.default_rng(context.seed(0)),
        )
        self._server = StepServer(context, self._collector, spec.env.max_episode_steps)
        self._held: Call | None = None  # waits for a grant
        self._is_active = False

    def step(self) -> bool:
        context, learner = self._context, self._learner
        wanted_steps = learner.chunk_steps if self._is_active else 0
        grant = learner.exchange(*self._collector.take_chunk(), wanted_steps)
        if grant.stopped:
            if self._held:
                self._server.refuse(self._held, "over")
            self._server.refuse_waiting("over")
            return True
        if grant.steps:
            self._serve(grant)
        elif not self._is_active:
            context.link.set_waiting_for("steps from outside")
            self._held = self._server.next_call(context.wait_seconds)
            self._is_active = self._held is not None
        return False

    def close(self) -> None:
        self._learner.close()

    def _serve(self, grant: Grant) -> None:
        """A call is answered whole, so its steps may pass the grant."""
        context, collector, learner = self._context, self._collector, self._learner
        deadline = time.monotonic() + FLUSH_SECONDS
        while collector.steps < grant.steps and not context.interrupted:
            call, self._held = self._held or self._server.next_call(context.wait_seconds), None
            if call is None:
                self._is_active = False
                return
            collector.env_steps = env_steps = grant.first_step + collector.steps
            collector.graph = learner.graph if env_steps >= learner.random_steps else None
            self._server.answer(call)
            if time.monotonic() > deadline:
                return
