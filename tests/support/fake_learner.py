"""Learners that start quickly. A real one spends 2 s on compiling, and 1 s on its LiteRT graphs."""

import threading

import numpy as np

from replayforge.policy import archive
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.trainer import TrainResult
from replayforge.workers.learner.worker import Learner


class FakeTrainer:
    """Has the agent's real variables and compiles nothing. An update only shifts them."""

    def __init__(self, builder, devices):
        self.agent = builder.build()
        self.updates_per_call = builder.updates_per_call(self.agent)
        self.batch_size = builder.spec.agent.batch_size // devices.share.processes
        self.busy_seconds = 0.0
        self.is_launched = threading.Event()
        self._variables = self.agent.variables()

    def variables(self):
        return self._variables

    def compile(self):
        pass

    def stage(self, windows):
        return windows

    def train(self, batches, first, count, env_steps=0):
        self.is_launched.set()
        for variable in self._variables.values():
            variable.assign(variable.numpy() + 1e-3 * count)
        priorities = np.tile(np.arange(1, self.batch_size + 1, dtype=np.float32), (count, 1))
        return TrainResult(priorities, {"loss": np.ones(count, np.float32)})


_TRAINING_OPTIONS = {"batch_size", "n_step", "learning_rate", "optimizer"}  # no graph reads them
_exporters = {}


class CachedExporter:
    """The real exporter, made once for all runs whose policies have the same graphs."""

    def __init__(self, builder):
        self._spec = spec = builder.spec
        agent = spec.agent.model_dump_json(exclude=_TRAINING_OPTIONS)
        actors = spec.actors.count and spec.actors.envs, spec.replay.actor_priorities
        key = (agent, actors, builder.environment.model_dump_json())
        if key not in _exporters or spec.agent.has_user_code:  # a test may change that code
            _exporters[key] = Exporter(builder)
        self._exporter = _exporters[key]

    def __getattr__(self, name):
        return getattr(self._exporter, name)

    def archive(self, weights, position):
        files = self._exporter.archive(weights, position)
        return files | {archive.SPEC: self._spec.model_dump_json(indent=2).encode()}


def compiled_learner(context):
    return Learner(context, make_exporter=CachedExporter)


def fake_learner(context):
    return Learner(context, make_trainer=FakeTrainer, make_exporter=CachedExporter)
