"""The first worker of a run: it tries the environment, the user's code and the datasets."""

import logging

from replayforge._exchange.messages import Noted, Probed
from replayforge._workers.context import Context
from replayforge._workers.envs.build import make_env
from replayforge._workers.replay.datasets import load_datasets
from replayforge._workers.survey import Survey

log = logging.getLogger(__name__)


class Probe:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._env = make_env(context.spec.env)

    def step(self) -> bool:
        context, spec = self._context, self._context.spec
        resumed = context.probed if context.artifacts.checkpoints() else None
        survey = Survey(spec, self._env, context.seed, self._warn, not context.lockstep, resumed)
        environment = survey.environment
        if spec.agent.has_own_code:
            survey.rehearse()
        datasets = load_datasets(context.artifacts.url, spec, environment)
        for warning in datasets.warnings:
            self._warn(warning)
        memory = survey.memory(datasets)
        if context.lockstep:  # an actor has no process of its own
            memory.actor_bytes = 0
        log.info("environment: %s", environment.model_dump_json(exclude_defaults=True)[:2000])
        context.link.report(Probed(spec=spec, environment=environment, memory=memory))
        return True

    def close(self) -> None:
        self._env.close()

    def _warn(self, warning: Noted) -> None:
        log.warning("%s", warning.message)
        self._context.link.report(warning)
