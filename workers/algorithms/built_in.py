"""The base class of the built-in algorithms."""

from typing import Any

import tensorflow as tf

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.plugins.algorithm import Algorithm
from replayforge.workers.algorithms.agent import Agent, Diagnostics
from replayforge.workers.networks.module import Module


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

    def in_reward_units(self, value: tf.Tensor) -> tf.Tensor:
        return self.agent.reward_scale.unscaled(value)
