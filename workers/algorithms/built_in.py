"""The base class of the built-in algorithms."""

from typing import Any

import tensorflow as tf

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.shifts import ShiftSpec
from replayforge.plugins.algorithm import Algorithm, Batch
from replayforge.workers.algorithms.agent import Agent, Diagnostics
from replayforge.workers.networks.module import Module
from replayforge.workers.networks.running_size import RunningSize
from replayforge.workers.ops.augmentation import random_shift


class BuiltIn(Algorithm, Diagnostics):
    """A `replayforge.Algorithm` that also knows its agent, to ask for more than a plug-in can.

    `make_networks` gives the one network that trains the torso. The two share an optimizer, and a
    name in checkpoints. Further networks come from `add_network`. The order in which layers are
    made decides their initial weights.
    """

    networks: dict[str, Any]  # each a `Module`
    targets: dict[str, Any]

    def __init__(
        self, options: AgentOptions, agent: Agent, tau: float | None = None, period: int = 1
    ) -> None:
        """Targets move by `tau` every `period` updates. Without `tau` there are none."""
        agent.configure(self, options)
        agent.diagnostics = self
        self.agent, self._tau, self._period = agent, tau, period
        self.network = options.network
        agent.torso = agent.new_torso()
        self.networks, self.targets = dict(self.make_networks()), {}
        [(name, head)] = self.networks.items()
        agent.networks[name] = Module(agent.torso, head)
        if tau:
            agent.target_torso = agent.new_torso()
            self.targets = dict(self.make_networks())
            agent.add_target(name, Module(agent.target_torso, self.targets[name]), tau, period)

    def add_network(self, name: str, network: Module, target: Module | None = None) -> None:
        self.networks[name] = self.agent.networks[name] = network
        if target:
            assert self._tau
            self.targets[name] = target
            self.agent.add_target(name, target, self._tau, self._period)

    def add_running_size(self, name: str, rate: float) -> RunningSize:
        """Follows the metric `name`, an absolute value in scaled reward, which makes no curve."""
        size = RunningSize(rate)
        self.add_network(name, size)
        self.agent.metric_updates[name,] = size.update
        self.agent.on_rescale.append(size.rescale)
        return size

    def in_reward_units(self, value: tf.Tensor) -> tf.Tensor:
        return self.agent.reward_scale.unscaled(value)

    def shifted(self, batch: Batch, shift: ShiftSpec | None) -> Batch:
        """The batch with its images moved at random, anew at each call."""
        if not shift:
            return batch
        window = random_shift(batch.window, self.agent.environment, shift.pixels, batch.noise)
        return self.agent.batch(window, batch.noise)

    def shifted_apart(self, batch: Batch, shift: ShiftSpec | None) -> Batch:
        """One shift for each step and another for its target, so that values learn to agree."""
        if not shift:
            return batch
        now, later = (self.shifted(batch, shift) for _ in range(2))
        return now._replace(
            window=now.window.with_targets_in(later.window),
            features_at=lambda ahead: (later if ahead else now).features_at(ahead),
            target_features_at=lambda ahead: (later if ahead else now).target_features_at(ahead),
        )
