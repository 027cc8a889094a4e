"""The one table of agents and features that mean nothing together. Every other pair works."""

from collections.abc import Callable
from typing import NamedTuple

from replayforge._api_schema.agents.base import AgentOptions
from replayforge._api_schema.base import conflict
from replayforge._api_schema.sections import ReplaySpec


class Feature(NamedTuple):
    field: str  # the setting that switches it on
    is_on: Callable[[AgentOptions, ReplaySpec], bool] | None = None


# Where there is no `is_on`, an agent that lacks the feature lacks its option too.
FEATURES = {
    "recurrence": Feature("agent.network.recurrent", lambda a, _: bool(a.network.recurrent)),
    "priorities": Feature("replay.priority_exponent", lambda _, r: r.priority_exponent > 0),
    "n_step": Feature("agent.n_step", lambda agent, _: agent.n_step > 1),
    "discounting": Feature("agent.gamma", lambda agent, _: agent.gamma > 0),
    "action_masks": Feature("agent.action_masks"),
    "auxiliary_losses": Feature("agent.auxiliary"),
    "dict_observations": Feature("env"),
    "images": Feature("env"),
    "replicas": Feature("learner.replicas"),
}

UNSUPPORTED = {
    ("munchausen_dqn", "n_step"): "its bonus belongs to one step, and a sum of rewards omits it",
    ("neural_linucb", "priorities"): "its statistics must count every step exactly once",
    ("neural_linucb", "n_step"): "a bandit values the next reward alone",
    ("neural_linucb", "discounting"): "a bandit values the next reward alone",
    ("neural_linucb", "auxiliary_losses"): "they shape a Q network, and a bandit has none",
    ("sac", "action_masks"): "its actions are continuous",
    ("sac", "auxiliary_losses"): "they are defined on discrete action values",
}


def unsupported_by(agent_type: str) -> dict[str, str]:
    """The reason for each feature that it lacks."""
    return {feature: why for (name, feature), why in UNSUPPORTED.items() if name == agent_type}


def refusal(agent_type: str, feature: str) -> str:
    return f"{agent_type} does not support {feature}: {UNSUPPORTED[agent_type, feature]}"


def check_support(agent: AgentOptions, replay: ReplaySpec) -> None:
    for name in unsupported_by(agent.type):
        field, is_on = FEATURES[name]
        if is_on and is_on(agent, replay):
            raise conflict(field, refusal(agent.type, name))


def check_options(agent: object) -> object:
    """Gives the reason, not just "unknown key", for the option of a feature that is missing."""
    if isinstance(agent, dict) and isinstance(agent_type := agent.get("type"), str):
        for name in unsupported_by(agent_type):
            feature = FEATURES[name]
            option = feature.field.removeprefix("agent.")
            if not feature.is_on and option in agent:
                if agent[option]:
                    raise conflict(option, refusal(agent_type, name))
                agent = {key: value for key, value in agent.items() if key != option}  # it is off
    return agent
