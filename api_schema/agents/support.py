"""The table of features that each agent type refuses. Every other combination works."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from replayforge.api_schema.base import conflict

if TYPE_CHECKING:
    from replayforge.api_schema.spec import ExperimentSpec


class Feature(NamedTuple):
    field: str  # the setting that switches the feature on
    is_on: Callable[[ExperimentSpec], object] | None = None
    value: str = ""  # the value that does, if others do not


# A feature without `is_on` has an option that only the agents which support it have.
FEATURES = {
    "recurrence": Feature("agent.network.recurrent", lambda spec: spec.agent.network.recurrent),
    "priorities": Feature("replay.priority_exponent", lambda spec: spec.replay.priority_exponent),
    "n_step": Feature("agent.n_step", lambda spec: spec.agent.n_step > 1),
    "discounting": Feature("agent.gamma", lambda spec: spec.agent.gamma),
    "batch_normalization": Feature(
        "agent.network.normalization",
        lambda spec: spec.agent.network.normalization == "batch",
        value="batch",
    ),
    "hindsight": Feature("replay.hindsight", lambda spec: spec.replay.hindsight),
    "action_masks": Feature("agent.action_masks"),
    "auxiliary_losses": Feature("agent.auxiliary"),
    "dict_observations": Feature("env"),
    "images": Feature("env"),
    "replicas": Feature("learner.replicas"),
    "offline": Feature("data.offline", lambda spec: spec.data.offline),
    "demonstrations": Feature("data.demonstrations", lambda spec: spec.data.demonstrations),
}

_ACTOR_CRITICS = ("sac", "xqc", "simba_v2", "tqc", "td3", "drq", "cql", "rce", "c_learning")
_RATIO = "the classifier estimates a density ratio to uniformly sampled replay"
UNSUPPORTED = {
    (
        "munchausen_dqn",
        "n_step",
    ): "the log-policy bonus applies to one step, so an n-step return would omit the rest",
    ("neural_linucb", "priorities"): "the regression must count every step exactly once",
    ("neural_linucb", "n_step"): "a bandit considers only the immediate reward",
    ("neural_linucb", "discounting"): "a bandit considers only the immediate reward",
    (
        "neural_linucb",
        "offline",
    ): "the regression reads only steps collected after the encoder is frozen",
    ("cql", "priorities"): "the conservative penalty is defined on the dataset's own distribution",
    (
        "bc",
        "priorities",
    ): "cloning has no TD error, and should match the dataset's own distribution",
    ("bc", "n_step"): "cloning does not estimate returns",
    ("bc", "discounting"): "cloning does not estimate returns",
    ("rce", "priorities"): _RATIO,
    ("sqil", "n_step"): "the soft values and the labels look only one step ahead",
    ("c_learning", "priorities"): _RATIO,
    ("c_learning", "n_step"): "agent.future_share does that job, by taking later states as goals",
    **{
        (agent, "hindsight"): "it needs a TD error that rewards enter"
        for agent in ("neural_linucb", "bc", "rce", "sqil", "c_learning")
    },
    ("simba_v2", "batch_normalization"): "it keeps features on a sphere instead; use xqc",
    **{
        (agent, "action_masks"): "masks apply only to discrete actions"
        for agent in ("td3", "td3_bc", "cql", "rce", "c_learning", "qt_opt")
    },
    **{
        (agent, "batch_normalization"): "the loss compares batches, and the statistics of each "
        "would hide how they differ; use layer normalisation"
        for agent in ("td3", "qt_opt", "iql", "td3_bc", "cql", "rce", "sqil", "c_learning")
    },
    **{
        (agent, "auxiliary_losses"): "auxiliary losses need an agent with a single Q network"
        for agent in ("neural_linucb", *_ACTOR_CRITICS, "iql", "td3_bc", "bc", "sqil")
    },
}


def unsupported_by(agent_type: str) -> dict[str, str]:
    """The reason for each feature that the agent type refuses."""
    return {feature: why for (name, feature), why in UNSUPPORTED.items() if name == agent_type}


def refusal(agent_type: str, feature: str) -> str:
    return f"{agent_type} does not support {feature}: {UNSUPPORTED[agent_type, feature]}"


def check_support(spec: ExperimentSpec) -> None:
    for name in unsupported_by(spec.agent.type):
        field, is_on, _ = FEATURES[name]
        if is_on and is_on(spec):
            raise conflict(field, refusal(spec.agent.type, name))


def check_options(agent: object) -> object:
    """Explains why an option is unsupported, which would otherwise be just an "unknown key"."""
    if isinstance(agent, dict) and isinstance(agent_type := agent.get("type"), str):
        for name in unsupported_by(agent_type):
            feature = FEATURES[name]
            option = feature.field.removeprefix("agent.")
            if not feature.is_on and option in agent:
                if agent[option]:
                    raise conflict(option, refusal(agent_type, name))
                # Switching off an unsupported feature is harmless.
                agent = {key: value for key, value in agent.items() if key != option}
    return agent
