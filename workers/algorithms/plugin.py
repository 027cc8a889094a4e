"""Runs a `replayforge.Algorithm` of another package as one of our own."""

import copy
import re
from collections.abc import Iterable
from functools import partial
from importlib.metadata import entry_points

import tensorflow as tf

from replayforge.api_schema.agents.plugin import PluginOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.documents import check_plain
from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.plugins import algorithm as public
from replayforge.workers.algorithms.auxiliary import AuxiliaryLosses
from replayforge.workers.algorithms.base import Algorithm, Exploration, Loss, Objective, TargetLink
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.torso import PolicyInput
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window
from replayforge.workers.runtime.errors import EnvironmentMismatch, PluginInvalid
from replayforge.workers.runtime.user_code import blaming

GROUP = "replayforge.algorithms"
_TORSO, _AUXILIARY = "torso", "auxiliary"
_NAME = re.compile(rf"(?!target_|({_TORSO}|{_AUXILIARY}|normalizer|steps)$)[a-z]\w{{0,47}}", re.A)


class Plugin(Algorithm):
    options: PluginOptions

    def __init__(self, options: PluginOptions, environment: EnvironmentSpec) -> None:
        super().__init__(options, environment)
        self.torso, self._target_torso = self.new_torso(), self.new_torso()
        self._auxiliary = AuxiliaryLosses(options.auxiliary)
        with blaming(options.type):
            self._own = own = _instantiate(options, environment)
            own.networks, own.targets = own.make_networks(), own.make_networks()
            objectives = list(own.objectives())
            _check_declarations(own, objectives)
        self.networks |= {_TORSO: self.torso, f"target_{_TORSO}": self._target_torso}
        for name, layer in own.networks.items():
            self.networks |= {name: Module(layer), f"target_{name}": Module(own.targets[name])}
        shared = [_TORSO]
        if options.auxiliary:
            self.networks[_AUXILIARY] = self._auxiliary
            shared.append(_AUXILIARY)
        self.objectives = [
            Objective(x.name, partial(self._loss, x, not index), [*x.trains, *shared * (not index)])
            for index, x in enumerate(objectives)
        ]

    @property
    def targets(self) -> list[TargetLink]:  # type: ignore[override]
        """A target that no loss has called has no weights."""
        for name, target in self._own.targets.items():
            if 0 < len(target.weights) < len(self._own.networks[name].weights):
                raise PluginInvalid(
                    f"{self.options.type}: the losses build only a part of targets[{name!r}], so "
                    "it cannot follow its network; call all of its layers, or none"
                )
        return [
            TargetLink(name, f"target_{name}", self.options.tau, self.options.target_every_updates)
            for name in (_TORSO, *self._own.networks)
            if self.networks[f"target_{name}"].weights
        ]

    def resolve_spec(self, spec: ExperimentSpec) -> ExperimentSpec:
        """Stores the plug-in's defaults, so that a new default cannot change a stored run."""
        options = self._own.options.model_dump(mode="json", by_alias=True)
        return spec.replace_at("agent.options", options)

    def _loss(
        self, objective: public.Objective, is_first: bool, window: Window, noise: Noise
    ) -> Loss:
        n, online = self.options.n_step, self.torso.unroll(window)
        batch = public.Batch(
            features=online(0),
            next_features=online(n),
            next_target_features=self._target_torso.unroll(window)(n),
            action=window.action,
            reward=window.reward,
            discount=window.discount,
            mask=self._mask(window.mask(), window.size),
            next_mask=self._mask(window.mask(n), window.size),
            env_steps=tf.cast(window.clock.env_steps, tf.float32),
            updates=tf.cast(window.clock.updates, tf.float32),
            noise=noise,
        )
        with blaming(f"{self.options.type} ({objective.name})"):
            given = objective.loss(batch)
            _check_names(given.metrics)
            per_step = {"steps": given.steps, "errors": given.errors, **given.metrics}
            for name, tensor in per_step.items():
                if tensor is not None and tensor.shape != [window.size]:
                    raise ValueError(f"{name} must have the shape [N], and not {tensor.shape}")
            loss = Loss(given.steps, given.errors, given.metrics)
            if not (is_first and self.options.auxiliary):
                return loss
            if given.features is None or given.values is None:
                raise ValueError("agent.auxiliary needs `features` and `values` in its Loss")
        return self._auxiliary.add_to(loss, window, self.torso, given.features, given.values)

    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> public.Choice:
        mask = self._mask(policy_input.mask, tf.shape(features)[0])
        step = public.Step(features, mask, exploration.enabled > 0, exploration.env_steps, noise)
        with blaming(f"{self.options.type} (act)"):
            choice = self._own.act(step)
            size, is_discrete = self._own.action_size, mask is not None
            action = tf.ensure_shape(choice.action, [None] if is_discrete else [None, size])
            if action.dtype.is_integer != is_discrete:
                raise TypeError(f"{self._own.action_kind} actions cannot be {action.dtype.name}")
            values, state_value = choice.values, choice.state_value
            if values is not None:
                if not is_discrete:
                    raise TypeError("continuous actions have no `values`; give `state_value`")
                values = tf.where(mask, tf.ensure_shape(values, [None, size]), 0.0)
            if state_value is not None:
                state_value = tf.ensure_shape(state_value, [None])
        # Replay must hold the very action that the environment gets.
        action = tf.cast(action, tf.int32) if is_discrete else tf.clip_by_value(action, -1.0, 1.0)
        return public.Choice(action, values, state_value)

    def _mask(self, mask: tf.Tensor | None, rows: int | tf.Tensor) -> tf.Tensor | None:
        """A row with no legal action has no weight, but could make a loss NaN."""
        if self.environment.actions.kind != "discrete":
            return None
        if mask is None:
            return tf.fill([rows, self.environment.actions.size], True)
        return mask | ~tf.reduce_any(mask, axis=-1, keepdims=True)


def _instantiate(options: PluginOptions, environment: EnvironmentSpec) -> public.Algorithm:
    installed = entry_points(group=GROUP)
    if options.type not in installed.names:
        raise PluginInvalid(
            f"agent.type: no installed package has the entry point {options.type} in {GROUP}; "
            f"there are: {', '.join(sorted(installed.names)) or 'none'}"
        )
    kind = installed[options.type].load()
    if not (isinstance(kind, type) and issubclass(kind, public.Algorithm)):
        raise TypeError("its entry point is not a subclass of replayforge.Algorithm")
    if environment.actions.kind not in kind.action_kinds:
        raise EnvironmentMismatch(f"{options.type} cannot take {environment.actions.kind} actions")
    own = kind()
    try:
        own.options = validate(kind.Options, copy.deepcopy(options.options))
        check_plain(own.options.model_dump(mode="json", by_alias=True))
    except InvalidInput as error:
        faults = (f"agent.options.{x.field}".rstrip(".") + f": {x.message}" for x in error.faults)
        raise PluginInvalid("; ".join(faults)) from None
    own.action_kind, own.action_size = environment.actions.kind, environment.actions.size
    own.hidden = list(options.network.hidden)
    return own


def _check_declarations(own: public.Algorithm, objectives: list[public.Objective]) -> None:
    _check_names([*own.networks, *(objective.name for objective in objectives)])
    trained = [name for objective in objectives for name in objective.trains]
    if not trained or not set(trained) <= set(own.networks):
        raise ValueError(f"its objectives train {trained}, but it has {list(own.networks)}")
    if len({objective.name for objective in objectives}) < len(objectives):
        raise ValueError("two of its objectives have one name")
    if any(layer is own.targets[name] for name, layer in own.networks.items()):
        raise ValueError("make_networks must make new layers at each call")


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(name):
            raise ValueError(f"the name {name!r} is reserved, or not a short lowercase identifier")
