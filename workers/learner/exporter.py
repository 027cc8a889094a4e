"""Turns an agent into the policy that actors, the evaluator and users all run."""

import re
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf

from replayforge.api_schema.actions.structure import dotted
from replayforge.plugins.algorithm import Step
from replayforge.policy import archive
from replayforge.policy.engines import SIGNATURE, LiteRt, needs_tensorflow
from replayforge.policy.graph import WEIGHT_PREFIX, observation_input
from replayforge.protocol.artifacts import MANIFEST, pack
from replayforge.protocol.messages import Counters
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.learner.build_cache import BuildCache
from replayforge.workers.learner.graph_keys import ConcreteFunction, graph_key
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.noise import FedNoise

Tensors = dict[str, tf.Tensor]
Weights = Mapping[str, np.ndarray]  # by their names in `Agent.variables`

_SOURCE = Path(__file__).read_bytes()  # part of each cache key, as it says how graphs are converted
_VALUE_OUTPUTS = ("values", "state_value")
_EXPLORATION_COLUMNS = 4  # of the input that `policy.graph` fills, and `Exporter._act` unpacks


class Exporter:
    """Converts the graphs once. Each later policy needs only new weights."""

    def __init__(self, builder: AgentBuilder) -> None:
        self._spec = builder.spec
        self._environment = builder.environment
        self._cache = BuildCache.from_environment()
        self._noise_widths: dict[str, int] = {}
        self.litert_error: str | None = None  # why LiteRT cannot run the policy, if so
        with tf.device("CPU"):  # a separate copy, untouched by replicas and GPUs
            self._agent = builder.build()
        serve = tf.function(self._serve, autograph=False).get_concrete_function(
            **self._serving_inputs()
        )
        definition = serve.graph.as_graph_def()
        bodies = [definition.node, *(f.node_def for f in definition.library.function)]
        self.operations = {node.op for body in bodies for node in body}
        read = {id(variable) for variable in serve.variables}
        variables = self._agent.variables()
        self._policy_variables = {name: v for name, v in variables.items() if id(v.value) in read}
        self._weight_inputs = {
            x: f"{WEIGHT_PREFIX}{i}" for i, x in enumerate(self._policy_variables)
        }
        self._root = tf.train.Checkpoint(weights=[v.value for v in self._policy_variables.values()])
        # The graph names this lazy variable, so it must be written even if the graph is cached.
        self._root.save_counter.assign(0)
        self._saved_model = self._cached(self._to_saved_model, serve, self._root.weights)
        self._single_graph = self._convert(self._trace(1, self.weight_names))
        # Actors need values only for first priorities, and otherwise get no critics.
        self._not_for_actors = () if self._spec.replay.actor_priorities else _VALUE_OUTPUTS
        self.actors_weight_names = self._weights_behind_actions(serve)
        self.actors_graph = self._for_actors() if self._spec.actors.count else b""

    @property
    def weight_names(self) -> list[str]:
        """The variables that acting reads."""
        return list(self._policy_variables)

    def _weights_behind_actions(self, serve: ConcreteFunction) -> list[str]:
        """The variables that the actors' outputs depend on."""
        outputs = tf.nest.pack_sequence_as(serve.structured_outputs, serve.graph.outputs)
        pending, seen = [x for key, x in outputs.items() if key not in self._not_for_actors], set()
        while pending:
            if (operation := pending.pop().op) not in seen:
                seen.add(operation)
                pending += operation.inputs
        read = {id(handle) for handle, inner in serve.graph.captures if inner.op in seen}
        return [name for name, x in self._policy_variables.items() if id(x.value.handle) in read]

    def _for_actors(self) -> bytes:
        envs, names = self._spec.actors.envs, self.actors_weight_names
        if envs == 1 and names == self.weight_names:
            return self._single_graph
        return self._convert(self._trace(envs, names, left_out=self._not_for_actors))

    def _trace(
        self, batch_size: int, weight_names: Collection[str], left_out: Collection[str] = ()
    ) -> ConcreteFunction:
        """Acting, with these weights as inputs. The batch size is fixed: with an unknown one, the
        converter can fold a product with a constant 0 into a tensor of the wrong shape."""
        environment, variables = self._environment, self._policy_variables
        inputs = self._inputs(batch_size, environment.actions.maskable, [environment.frame_stack])
        widths = {"exploration": _EXPLORATION_COLUMNS, **self._noise_widths}
        inputs |= {name: tf.TensorSpec([batch_size, n]) for name, n in widths.items() if n}
        keys = self._weight_inputs
        inputs |= {
            keys[x]: tf.TensorSpec(variables[x].shape, variables[x].dtype) for x in weight_names
        }

        def act(**inputs: tf.Tensor) -> Tensors:
            given = [
                (x, inputs[keys[name]] if name in weight_names else tf.zeros(x.shape, x.dtype))
                for name, x in variables.items()
            ]
            with keras.StatelessScope(state_mapping=given):
                return {name: x for name, x in self._act(inputs).items() if name not in left_out}

        return tf.function(act, autograph=False).get_concrete_function(**inputs)

    def _convert(self, function: ConcreteFunction) -> bytes:
        """A LiteRT graph, or a zipped SavedModel for a user's code that LiteRT cannot run."""
        try:
            model = self._cached(_to_litert, function)
            LiteRt(model)  # some graphs convert, and then do not load
        except Exception as error:
            if not self._spec.agent.has_user_code:
                raise
            missing_ops = ", ".join(
                sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
            )
            self.litert_error = f"it lacks {missing_ops}" if missing_ops else str(error)[:300]
            return _zipped_saved_model(function)
        return model

    def _to_saved_model(self, serve: ConcreteFunction) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(self._root, folder, signatures={SIGNATURE: serve})
            return Path(folder, "saved_model.pb").read_bytes()

    def _cached(
        self,
        convert: Callable[[ConcreteFunction], bytes],
        function: ConcreteFunction,
        variables: Collection[tf.Variable] = (),
    ) -> bytes:
        """`convert(function)`, which must not hold the values of `variables`."""
        key = self._cache and graph_key(function, convert.__name__, _SOURCE, inputs=variables)
        if not (self._cache and key):
            return convert(function)
        if (converted := self._cache.get(key)) is None:
            self._cache.put(key, converted := convert(function))
        return converted

    def encode(self, weights: Weights) -> bytes:
        """Those of the acting weights that are given, by their names as a graph's inputs."""
        named = {key: weights[name] for name, key in self._weight_inputs.items() if name in weights}
        return safetensors.numpy.save(named)

    def archive(self, weights: Weights, position: Counters) -> dict[str, bytes]:
        """The files of a policy zip."""
        manifest = archive.PolicyManifest(position=position, environment=self._environment)
        graph = archive.TENSORFLOW_GRAPH if needs_tensorflow(self._single_graph) else archive.GRAPH
        files = {
            MANIFEST: manifest.model_dump_json(indent=2).encode(),
            archive.SPEC: self._spec.model_dump_json(indent=2).encode(),
            graph: self._single_graph,
            archive.WEIGHTS: self.encode(weights),
            f"{archive.SAVED_MODEL}/saved_model.pb": self._saved_model,
        }
        for name, variable in self._policy_variables.items():
            variable.assign(weights[name])
        with tempfile.TemporaryDirectory() as folder:  # a SavedModel's variables are a checkpoint
            self._root.write(f"{folder}/variables")
            for path in Path(folder).iterdir():
                files[f"{archive.SAVED_MODEL}/variables/{path.name}"] = path.read_bytes()
        return files

    def _act(self, inputs: Tensors) -> Tensors:
        torso, leaves = self._agent.acting_torso, range(len(self._environment.observations))
        frames = [inputs[observation_input(index)] for index in leaves]
        features, core_state = torso.step(
            PolicyInput(frames, inputs.get("previous_reward"), inputs.get("state"))
        )
        rows = tf.shape(frames[0])[0]
        exploration = inputs.get("exploration", tf.zeros([rows, _EXPLORATION_COLUMNS]))
        enabled, env_steps, env_rank, episode_draw = tf.unstack(exploration, axis=1)
        mask, noise = inputs.get("action_mask"), FedNoise(rows, inputs)
        choice = self._agent.act(
            Step(features, mask, enabled > 0, env_steps, noise, frames, env_rank, episode_draw)
        )
        self._noise_widths = noise.used
        outputs = {"action": choice.action}
        if (state := torso.next_state(core_state, choice.action)) is not None:
            outputs["state"] = state
        for name in _VALUE_OUTPUTS:
            if (value := getattr(choice, name)) is not None:
                outputs[name] = self._agent.reward_scale.unscaled(value)
        return outputs

    def _inputs(
        self, rows: int | None, with_mask: bool, stack: list[int]
    ) -> dict[str, tf.TensorSpec]:
        environment, torso = self._environment, self._agent.acting_torso
        inputs = {
            observation_input(index): tf.TensorSpec([rows, *stack, *leaf.shape], leaf.dtype)
            for index, leaf in enumerate(environment.observations)
        }
        if with_mask:
            inputs["action_mask"] = tf.TensorSpec([rows, environment.actions.mask_size], tf.bool)
        if torso.sees_reward:
            inputs["previous_reward"] = tf.TensorSpec([rows])
        if torso.state_size:
            inputs["state"] = tf.TensorSpec([rows, torso.state_size])
        return inputs

    def _serving_inputs(self) -> dict[str, tf.TensorSpec]:
        stack, masked = self._environment.frame_stack, bool(self._environment.mask_source)
        return self._inputs(None, masked, [stack] if stack > 1 else [])

    def _serve(self, **inputs: tf.Tensor) -> Tensors:
        """The SavedModel's signature: no exploration, and actions in the environment's terms."""
        if self._environment.frame_stack == 1:
            inputs |= {k: v[:, None] for k, v in inputs.items() if k.startswith("observation")}
        outputs, space = self._act(inputs), self._environment.actions
        batches = space.rescale(outputs.pop("action"), tf.experimental.numpy)
        names = [dotted("action", path) for path in space.arrays]
        return outputs | dict(zip(names, batches, strict=True))


def _to_litert(function: ConcreteFunction) -> bytes:
    return tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()


def _zipped_saved_model(function: ConcreteFunction) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(tf.Module(), folder, signatures={SIGNATURE: function})
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        return pack({str(path.relative_to(folder)): path.read_bytes() for path in paths})
