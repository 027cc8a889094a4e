"""The one table of agents and features that mean nothing together. Every other pair works."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from replayforge.api_schema.base import conflict

if TYPE_CHECKING:
    from replayforge.api_schema.spec import ExperimentSpec


class Feature(NamedTuple):
    field: str  # the setting that switches it on
    is_on: Callable[[ExperimentSpec], object] | None = None


# Where there is no `is_on`, an agent that lacks the feature lacks its option too.
FEATURES = {
    "recurrence": Feature("agent.network.recurrent", lambda spec: spec.agent.network.recurrent),
    "priorities": Feature("replay.priority_exponent", lambda spec: spec.replay.priority_exponent),
    "n_step": Feature("agent.n_step", lambda spec: spec.agent.n_step > 1),
    "discounting": Feature("agent.gamma", lambda spec: spec.agent.gamma),
    "action_masks": Feature("agent.action_masks"),
    "auxiliary_losses": Feature("agent.auxiliary"),
    "dict_observations": Feature("env"),
    "images": Feature("env"),
    "replicas": Feature("learner.replicas"),
    "offline": Feature("data.offline", lambda spec: spec.data.offline),
    "demonstrations": Feature("data.demonstrations", lambda spec: spec.data.demonstrations),
}

_ACTOR_CRITICS = ("sac", "td3", "drq", "cql", "rce", "c_learning")
_RATIO = "its classifier estimates a ratio to the replay distribution"
UNSUPPORTED = {
    ("munchausen_dqn", "n_step"): "its bonus belongs to one step, and a sum of rewards omits it",
    ("neural_linucb", "priorities"): "its statistics must count every step exactly once",
    ("neural_linucb", "n_step"): "a bandit values the next reward alone",
    ("neural_linucb", "discounting"): "a bandit values the next reward alone",
    ("neural_linucb", "offline"): "its statistics count the steps that follow its first phase",
    ("cql", "priorities"): "its penalty is defined on the data's own distribution",
    ("bc", "priorities"): "it has no TD error, and should copy the data's own distribution",
    ("bc", "n_step"): "it learns no return",
    ("bc", "discounting"): "it learns no return",
    ("rce", "priorities"): _RATIO,
    ("sqil", "n_step"): "its soft values and its labels look one step ahead",
    ("c_learning", "priorities"): _RATIO,
    ("c_learning", "n_step"): "it looks further ahead through agent.future_share",
    **{
        (agent, "action_masks"): "its actions are continuous"
        for agent in (*_ACTOR_CRITICS, "qt_opt")
    },
    **{
        (agent, "auxiliary_losses"): "they shape a lone Q network, and it has none"
        for agent in ("neural_linucb", *_ACTOR_CRITICS, "bc", "sqil")
    },
}


def unsupported_by(agent_type: str) -> dict[str, str]:
    """The reason for each feature that it lacks."""
    return {feature: why for (name, feature), why in UNSUPPORTED.items() if name == agent_type}


def refusal(agent_type: str, feature: str) -> str:
    return f"{agent_type} does not support {feature}: {UNSUPPORTED[agent_type, feature]}"


def check_support(spec: ExperimentSpec) -> None:
    for name in unsupported_by(spec.agent.type):
        field, is_on = FEATURES[name]
        if is_on and is_on(spec):
            raise conflict(field, refusal(spec.agent.type, name))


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
