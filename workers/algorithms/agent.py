"""An algorithm together with what Replayforge supplies to every one, built in or plug-in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Algorithm, Batch, Choice, Loss, Noise, Objective, Step
from replayforge.protocol.messages import EventReport
from replayforge.workers.algorithms import checks
from replayforge.workers.algorithms.auxiliary import AuxiliaryLosses
from replayforge.workers.networks.critics import Critic
from replayforge.workers.networks.encoder import CustomEncoder, Encoder
from replayforge.workers.networks.heads import ActionValueHead
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.normalizer import Normalizer
from replayforge.workers.networks.reward_scale import MeasuredRewardScale, RewardScale
from replayforge.workers.networks.torso import Features, RecurrentTorso, Torso
from replayforge.workers.ops.choices import Choices
from replayforge.workers.ops.window import Window
from replayforge.workers.runtime.user_code import blaming

NORMALIZER, TORSO, AUXILIARY = "normalizer", "torso", "auxiliary"  # names of networks
REWARD_SCALE = "reward-scale"  # no plug-in's network can have a hyphen


class TargetUpdate(NamedTuple):
    """Every `period` updates, the network `target` moves towards `source` by `tau`."""

    source: str
    target: str
    tau: float
    period: int = 1


class OptimizerOverrides(NamedTuple):
    """Settings in which one network's optimizer differs from the others."""

    learning_rate: float | None = None
    bounds: tuple[float, float] | None = None  # the weights are clipped to these after each step


class Statistic(Protocol):
    """State that is learnt by summing over batches, not by gradients."""

    def batch_sums(self, window: Window) -> tf.Tensor: ...

    def update(self, sums: tf.Tensor) -> None:
        """Takes the total of every replica's `batch_sums`."""


class StatisticUpdate(NamedTuple):
    statistic: Statistic
    when: Callable[[tf.Tensor], tf.Tensor] | None = None  # at other updates, the sums are zeros
    from_queue: bool = False  # sees each step once; the options must set `reads_each_step_once`


class Diagnostics:
    """What an algorithm reports beside the metrics of its losses. By default, nothing."""

    def gauges(self, env_steps: int) -> dict[str, float]:
        """Metrics that come from the settings and not from a batch."""
        return {}

    def epsilon(self, env_steps: int, updates: int, ranks: np.ndarray) -> float | None:
        """The chance of a random action, averaged over the environments; None if it has none."""
        return None

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[EventReport]:
        """Problems that recent metrics show. The run reports each reason once."""
        return iter(())


class Agent:
    """Owns the torsos, the normalizer, the reward scale and the auxiliary losses, and turns replay
    windows into the algorithm's batches. The trainer and the exporter call an algorithm only
    through its agent."""

    torso: Torso  # gives `Batch.features`
    target_torso: Torso
    reward_scale: RewardScale

    def __init__(
        self,
        options: AgentOptions,
        environment: EnvironmentSpec,
        make_algorithm: Callable[[Any, "Agent"], Algorithm],
    ) -> None:
        """`make_algorithm` takes the options and this agent, to which it adds its networks."""
        self.options = options
        self.environment = environment
        self.choices = Choices(environment.actions.choices)
        self.networks: dict[str, Module] = {}  # everything that a checkpoint must hold
        self.target_updates: list[TargetUpdate] = []  # run in order, after the objectives
        self.statistic_updates: list[StatisticUpdate] = []  # run before the objectives
        # Each takes the means of those metrics of a loss, which then make no curve.
        self.metric_updates: dict[tuple[str, ...], Callable[..., None]] = {}
        self.scale_free_networks: set[str] = set()  # their outputs are not in scaled reward
        self.on_rescale: list[Callable[[float], None]] = []  # each multiplies learnt values
        self.optimizer_overrides: dict[str, OptimizerOverrides] = {}
        self.diagnostics = Diagnostics()
        self.excluded_leaves: Sequence[int] = ()  # parts of the observation that no torso sees
        self.acts_with_target = False
        self.is_plugin = False  # if so, errors are the user's, and what it returns is checked
        self.plugin_options: dict[str, Any] = {}  # with their defaults, before its code has run
        self._normalizer: Normalizer | None = None
        has_vectors = any(leaf.kind == "vector" for leaf in environment.observations)
        if options.network.normalize_observations and has_vectors:
            self._normalizer = self.networks[NORMALIZER] = Normalizer(environment)
            self.statistic_updates.append(StatisticUpdate(self._normalizer))
        if options.measures_rewards:
            self.networks[REWARD_SCALE] = self.reward_scale = MeasuredRewardScale()
        else:
            scale = options.reward_scale
            self.reward_scale = RewardScale(1.0 if scale == "auto" else scale)
        self.algorithm = make_algorithm(options, self)
        if auxiliary := getattr(options, "auxiliary", None):
            self.networks[AUXILIARY] = self._auxiliary = AuxiliaryLosses(
                auxiliary, environment.actions
            )
        with self._blaming():
            objectives = list(self.algorithm.objectives())
            checks.check_declarations(self.algorithm, objectives)
        first, *others = objectives
        shared = [name for name in (TORSO, AUXILIARY) if name in self.networks]
        self.objectives = [first._replace(trains=[*first.trains, *shared]), *others]

    def configure(self, algorithm: Algorithm, options: Any) -> None:
        """Sets the attributes that an algorithm may read before it has networks."""
        actions = self.environment.actions
        algorithm.options, algorithm.hidden = options, list(self.options.network.hidden)
        algorithm.action_kind, algorithm.action_size = actions.kind, actions.size
        algorithm.action_choices, algorithm.action_amounts = actions.choices, actions.amounts

    def new_encoder(self, leaves: Sequence[int] = ()) -> Encoder:
        """A user's encoder expects the whole observation, so chosen `leaves` get the built-in."""
        network, every = self.options.network, range(len(self.environment.observations))
        seen = [index for index in every if index not in self.excluded_leaves]
        if network.encoder and not leaves:
            return CustomEncoder(self.environment, seen, network.encoder, self._normalizer)
        return Encoder(self.environment, leaves or seen, network.image_encoder, self._normalizer)

    def new_torso(self) -> Torso:
        network, encoder = self.options.network, self.new_encoder()
        if network.recurrent:
            torso = RecurrentTorso(encoder, network, self.environment)
            torso.reward_input = self.reward_scale.as_input
            return torso
        return Torso(encoder)

    def add_target(self, source: str, target: Module, tau: float, period: int) -> None:
        self.networks[f"target_{source}"] = target
        self.target_updates.append(TargetUpdate(source, f"target_{source}", tau, period))

    def initialize_targets(self) -> None:
        """Copies each network to its targets. Call it once the losses have built the weights."""
        networks = self.networks
        # A target that no loss calls has no weights.
        self.target_updates = [x for x in self.target_updates if networks[x.target].weights]
        source_of = {update.target: update.source for update in self.target_updates}
        for target, source in source_of.items():
            while source in source_of:
                source = source_of[source]
            online, copies = networks[source].weights, networks[target].weights
            checks.check_target_is_whole(self.options.type, source, online, copies)
            for weight, copy in zip(online, copies, strict=True):
                copy.assign(weight.numpy())

    def ignore_unmeasured_observations(self) -> None:
        """Keeps raw units from the policy that acts before the first update."""
        if self._normalizer:
            self._normalizer.ignore_all()

    def forget_constant_observations(self) -> None:
        """For weights from another run, whose constants may differ from this one's."""
        if self._normalizer:
            self._normalizer.forget_constants()

    @property
    def reward_unit(self) -> float:
        """The reward that `reward_scale: auto` counts as 1. Without one, 0."""
        scale = self.reward_scale
        return scale.unit if isinstance(scale, MeasuredRewardScale) else 0.0

    def set_reward_unit(self, unit: float) -> None:
        """If the unit grows, learnt values shrink to keep their meaning, as in PopArt (van Hasselt
        et al., 2016). If it shrinks they are left to grow, which is safer than huge weights."""
        assert isinstance(self.reward_scale, MeasuredRewardScale)
        factor, self.reward_scale.unit = self.reward_unit / unit, unit
        if not 0 < factor < 1:
            return
        gain = factor**0.5 if self.options.rescales_values else factor  # of squashed values
        for name, network in self.networks.items():
            for part in () if name in self.scale_free_networks else network.descendants():
                if isinstance(part, ActionValueHead | Critic):
                    part.scale_outputs(gain)
        for rescale in self.on_rescale:
            rescale(factor)

    @property
    def acting_torso(self) -> Torso:
        """The torso that the policy runs, and whose recurrent state replay stores."""
        return self.target_torso if self.acts_with_target else self.torso

    def layers(self) -> list[keras.Layer]:
        return Module(*self.networks.values()).layers()

    def variables(self) -> dict[str, keras.Variable]:
        """By their names in a checkpoint."""
        return {
            f"{name}/{index}": variable
            for name, network in self.networks.items()
            for index, variable in enumerate(network.weights)
        }

    def batch(self, window: Window, noise: Noise) -> Batch:
        next_mask, discount = window.mask(window.shape.lookahead), window.discount
        if next_mask is not None:  # a choice with no legal option leaves no value to bootstrap
            discount = tf.where(tf.reduce_all(self.choices.has_legal(next_mask), 1), discount, 0.0)
        batch = _LazyBatch(
            features=None,
            next_features=None,
            next_target_features=None,
            action=window.action,
            reward=window.reward,
            discount=discount,
            mask=self.choices.at_least_one_legal(self._full_mask(window.mask(), window.size)),
            next_mask=self.choices.at_least_one_legal(self._full_mask(next_mask, window.size)),
            env_steps=tf.cast(window.counts.env_steps, tf.float32),
            updates=tf.cast(window.counts.updates, tf.float32),
            noise=noise,
            features_at=_lazily(lambda: self.torso.unroll(window)),
            target_features_at=_lazily(lambda: self.target_torso.unroll(window)),
            window=window,
        )
        # A plug-in is promised a plain tuple, and its checkpoints always hold both torsos.
        return Batch(*(getattr(batch, x) for x in Batch._fields)) if self.is_plugin else batch

    def loss(self, objective: Objective, window: Window, noise: Noise) -> Loss:
        """The objective's loss. The first objective's includes the auxiliary losses."""
        window = window.with_reward_scale(self.reward_scale.scaled)
        batch = self.batch(window, noise)
        adds_auxiliary = objective is self.objectives[0] and AUXILIARY in self.networks
        with self._blaming(objective.name):
            loss = objective.loss(batch)
            checks.check_loss(loss, window.size, adds_auxiliary)
        return self._auxiliary.add_to(loss, window, self.torso.encoder) if adds_auxiliary else loss

    def act(self, step: Step) -> Choice:
        """The mask of `step` may be None where every action is legal."""
        mask = self._full_mask(step.mask, tf.shape(step.features)[0])
        if not self.is_plugin:  # the safeguards below would slow every actor's step
            return self.algorithm.act(step._replace(mask=mask))
        step = step._replace(mask=self.choices.at_least_one_legal(mask))
        with self._blaming("act"):
            return checks.checked_choice(self.algorithm.act(step), step, self.environment.actions)

    def _full_mask(self, mask: tf.Tensor | None, rows: int | tf.Tensor) -> tf.Tensor | None:
        if mask is None and self.environment.actions.maskable:
            return tf.fill([rows, self.environment.actions.mask_size], True)
        return mask

    def _blaming(self, method: str = "") -> AbstractContextManager[None]:
        if not self.is_plugin:
            return nullcontext()
        return blaming(f"{self.options.type} ({method})" if method else self.options.type)


class _LazyBatch(Batch):
    """Runs a torso only if the loss reads its features, which `_replace` cannot change."""

    features = property(lambda self: self.features_at(0))
    next_features = property(lambda self: self.features_at(self.window.shape.lookahead))
    next_target_features = property(
        lambda self: self.target_features_at(self.window.shape.lookahead)
    )


def _lazily(unroll: Callable[[], Features]) -> Features:
    unrolled = cache(unroll)
    return cache(lambda ahead: unrolled()(ahead))
