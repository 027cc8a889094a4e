"""What an algorithm declares. The learner does the rest, in the same way for every one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.plugins.algorithm import Choice
from replayforge.protocol.messages import Noted
from replayforge.workers.networks.encoder import Encoder, OwnEncoder
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.normalizer import Normalizer
from replayforge.workers.networks.torso import PolicyInput, RecurrentTorso, Torso
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Clock, Window

NORMALIZER = "normalizer"


class Loss(NamedTuple):
    """Unweighted and unreduced: every tensor is `[N]`, a value for each trained step."""

    steps: tf.Tensor
    errors: tf.Tensor | None = None  # one objective gives these, and they become priorities
    metrics: Mapping[str, tf.Tensor] = {}
    penalty: tf.Tensor | float = 0.0  # a scalar that depends on no batch


Condition = Callable[[Clock], tf.Tensor]


class Objective(NamedTuple):
    """Objectives run in order, each on the weights that the one before it left."""

    name: str  # of its loss among the metrics
    loss: Callable[[Window, Noise], Loss]
    trains: Sequence[str]  # networks, each with an optimizer of its own
    when: Condition | None = None  # at other updates its networks and optimizers rest


class TargetLink(NamedTuple):
    """Links move in order, after the objectives."""

    source: str
    target: str
    tau: float
    every_updates: int = 1


class Stepping(NamedTuple):
    """Where one network's optimizer departs from the others."""

    learning_rate: float | None = None
    bounds: tuple[float, float] | None = None  # its weights are put back within them


class Statistic(Protocol):
    """State that is learnt by summing over batches, not by gradients."""

    def measure(self, window: Window) -> tf.Tensor: ...

    def absorb(self, measured: tf.Tensor) -> None:
        """Takes the sum of what every replica measured."""


class Accumulation(NamedTuple):
    """At updates when it is not due, the statistic absorbs zeros."""

    statistic: Statistic
    when: Condition | None = None
    from_queue: bool = False  # sees each step exactly once, if the options say so too


class Exploration(NamedTuple):
    """Each `[B]`. All are 0, as is all noise, when a policy is evaluated or served."""

    enabled: tf.Tensor
    env_steps: tf.Tensor
    rank: tf.Tensor  # the environment's place among all of the run's, from 0 to 1
    episode_draw: tf.Tensor  # uniform in [0, 1), and the same all through an episode


class Algorithm(ABC):
    torso: Torso  # the one that acts, and whose state replay stores
    objectives: Sequence[Objective]
    targets: Sequence[TargetLink] = ()
    hidden_leaves: Sequence[int] = ()  # parts of the observation that no torso sees

    def __init__(self, options: AgentOptions, environment: EnvironmentSpec) -> None:
        self.options = options
        self.environment = environment
        self.networks: dict[str, Module] = {}  # everything that a checkpoint must hold
        self.stepping: dict[str, Stepping] = {}
        self.accumulations: list[Accumulation] = []
        self._normalizer: Normalizer | None = None
        has_vectors = any(leaf.kind == "vector" for leaf in environment.observations)
        if options.network.normalize_observations and has_vectors:
            self._normalizer = self.networks[NORMALIZER] = Normalizer(environment)
            self.accumulations.append(Accumulation(self._normalizer))

    def new_encoder(self, leaves: Sequence[int] = ()) -> Encoder:
        """A user's encoder expects the whole observation, so chosen `leaves` get the built-in."""
        network, every = self.options.network, range(len(self.environment.observations))
        seen = [index for index in every if index not in self.hidden_leaves]
        if network.encoder and not leaves:
            return OwnEncoder(self.environment, seen, network.encoder, self._normalizer)
        return Encoder(self.environment, leaves or seen, network.image_encoder, self._normalizer)

    def new_torso(self) -> Torso:
        network, encoder = self.options.network, self.new_encoder()
        if network.recurrent:
            return RecurrentTorso(encoder, network, self.environment)
        return Torso(encoder)

    @abstractmethod
    def choose(
        self, features: tf.Tensor, policy_input: PolicyInput, exploration: Exploration, noise: Noise
    ) -> Choice:
        """Acts on the torso's features."""

    def resolve_spec(self, spec: ExperimentSpec) -> ExperimentSpec:
        """`spec` with any defaults that only this algorithm's code knows."""
        return spec

    def gauges(self, env_steps: int) -> dict[str, float]:
        """Metrics that come from the settings and not from a batch."""
        return {}

    def epsilon(self, env_steps: int, updates: int, ranks: np.ndarray) -> float | None:
        """The chance of a random action, as a mean over the environments, if it takes any."""
        return None

    def warnings(self, metrics: Mapping[str, float]) -> Iterator[Noted]:
        """What recent metrics say is wrong. The run shows each reason once."""
        return iter(())

    def variables(self) -> dict[str, keras.Variable]:
        return {
            f"{name}/{index}": variable
            for name, network in self.networks.items()
            for index, variable in enumerate(network.weights)
        }
