"""Builds a spec's networks before a run does: to size them, and to try a user's code."""

from collections.abc import Callable

import tensorflow as tf

from replayforge.api_schema.agents.sizes import Networks, Size
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.workers.learner import checkpoints, network_sizes
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.devices import Devices, limit_threads
from replayforge.workers.learner.exporter import Exporter
from replayforge.workers.learner.gpus import select_gpus
from replayforge.workers.learner.trainer import Trainer
from replayforge.workers.networks.cell import Cell
from replayforge.workers.replay.table import Share
from replayforge.workers.runtime.user_code import blaming

Warn = Callable[[str, str], None]  # a reason and a message
_PYTHON_OPERATIONS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


class DryRun:
    def __init__(
        self, spec: ExperimentSpec, environment: EnvironmentSpec, most_weights: float
    ) -> None:
        """`self.spec` gains what only the user's code can tell. May raise `TooManyWeights`."""
        limit_threads(spec, environment)  # in lock step, the learner shares this process
        select_gpus(spec.learner.gpus)
        self._environment = environment
        recurrent = spec.agent.network.recurrent
        with network_sizes.weights_at_most(most_weights):
            if recurrent and recurrent.path:
                size = Cell(recurrent).state_size
                spec = spec.replace_at("agent.network.recurrent.state_size", size)
            self._builder = AgentBuilder(spec, environment)
            self._algorithm = self._builder.build()
        self.spec = self._algorithm.resolve_spec(spec)
        self._acting: list[str] = []  # known once the user's code has been tried
        self.needs_tensorflow = False

    def weights(self) -> Networks:
        return network_sizes.weights_of(self._algorithm, self._acting)

    def activations(self) -> Size:
        with blaming("the networks cannot be trained"):
            return network_sizes.activations_of(self._algorithm, self._builder)

    def borrow(self, artifacts_url: str) -> None:
        if source := self.spec.initial_weights:
            checkpoints.load_initial_weights(artifacts_url, source, self._algorithm.variables())

    def try_own_code(self, warn: Warn) -> None:
        small = self.spec.replace_at("agent.batch_size", 2)
        with blaming("the networks cannot be exported"):
            exporter = Exporter(AgentBuilder(small, self._environment))
            if _PYTHON_OPERATIONS & exporter.operations:
                raise TypeError("no policy can hold a tf.py_function; use TensorFlow's operations")
        self._acting = exporter.weight_names
        if exporter.litert_refusal:
            self.needs_tensorflow = True
            warn(
                Reason.NEEDS_TENSORFLOW,
                f"LiteRT cannot convert the network ({exporter.litert_refusal}), so each actor, "
                "the evaluator and the exported policy run it in a TensorFlow process. That is "
                "slower, and takes far more memory.",
            )
        with blaming("the networks cannot be trained"):
            try:
                self._update_once(small)
            except tf.errors.OpError:
                self.spec = self.spec.replace_at("learner.jit_compile", False)
                self._update_once(small.replace(learner=self.spec.learner))
                warn(
                    Reason.NOT_COMPILED,
                    "XLA cannot compile the update, so it runs without, slower.",
                )

    def _update_once(self, spec: ExperimentSpec) -> None:
        devices = Devices(tf.distribute.get_strategy(), Share())
        Trainer(AgentBuilder(spec, self._environment), devices).compile(updates=1)
