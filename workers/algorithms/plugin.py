"""Loads the algorithm that another package provides through an entry point."""

import copy
from importlib.metadata import entry_points
from typing import Any

from pydantic import BaseModel

from replayforge.api_schema.agents.plugin import PluginOptions
from replayforge.api_schema.parsing.documents import check_plain
from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.plugins.algorithm import Algorithm
from replayforge.workers.algorithms.agent import TORSO, Agent
from replayforge.workers.networks.module import Module
from replayforge.workers.runtime.errors import EnvironmentMismatch, PluginInvalid
from replayforge.workers.runtime.user_code import blaming

GROUP = "replayforge.algorithms"


def load(options: PluginOptions, agent: Agent) -> Algorithm:
    agent.is_plugin = True
    agent.torso, agent.target_torso = agent.new_torso(), agent.new_torso()
    agent.networks[TORSO] = agent.torso
    agent.add_target(TORSO, agent.target_torso, options.tau, options.target_every_updates)
    with blaming(options.type):
        algorithm_class, action_kind = _find_class(options.type), agent.environment.actions.kind
        if action_kind not in algorithm_class.action_kinds:
            raise EnvironmentMismatch(f"{options.type} cannot take {action_kind} actions")
        algorithm = algorithm_class()
        parsed = _parse_options(algorithm_class, options)
        agent.plugin_options = _dump_options(parsed)
        agent.configure(algorithm, parsed)
        algorithm.networks, algorithm.targets = algorithm.make_networks(), algorithm.make_networks()
        for name, layer in algorithm.networks.items():
            agent.networks[name], target = Module(layer), Module(algorithm.targets[name])
            agent.add_target(name, target, options.tau, options.target_every_updates)
    return algorithm


def _dump_options(parsed: BaseModel) -> dict[str, Any]:
    """A plug-in's options with their defaults, as the spec stores them."""
    return parsed.model_dump(mode="json", by_alias=True)


def _find_class(agent_type: str) -> type[Algorithm]:
    installed = entry_points(group=GROUP)
    if agent_type not in installed.names:
        raise PluginInvalid(
            f"agent.type: no installed package has the entry point {agent_type} in {GROUP}; "
            f"there are: {', '.join(sorted(installed.names)) or 'none'}"
        )
    found = installed[agent_type].load()
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise TypeError("the entry point is not a subclass of replayforge.Algorithm")
    return found


def _parse_options(algorithm_class: type[Algorithm], options: PluginOptions) -> BaseModel:
    try:
        parsed = validate(algorithm_class.Options, copy.deepcopy(options.options))
        check_plain(_dump_options(parsed))
    except InvalidInput as error:
        faults = (f"agent.options.{x.field}".rstrip(".") + f": {x.message}" for x in error.faults)
        raise PluginInvalid("; ".join(faults)) from None
    return parsed
