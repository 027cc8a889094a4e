"""The defaults of a spec with `initial_weights`, which keep the policy that it copies."""

from typing import Any

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.agents.plugin import PluginOptions
from replayforge.api_schema.agents.q_base import EpsilonSchedule
from replayforge.api_schema.spec import ExperimentSpec

Document = dict[str, Any]

# The settings that fix the shapes of the weights, or what their inputs and outputs mean.
_ENV_SETTINGS = {"frame_stack", "action_repeat"}
_AGENT_SETTINGS = {
    "reward_scale",
    "value_rescaling",
    "dueling",
    "noisy",
    "distribution",
    "heads",
    "prior_scale",
}
# The agent's options that were fitted to the source's length and devices.
_RUN_SETTINGS = {"epsilon", "learning_rate_over_updates", "encoder_updates", "batch_size"}
_FIRST_EPSILON = 0.1


def following(document: Document, source: ExperimentSpec) -> Document:
    """The submitted spec, with the source's value of each such setting that it leaves out."""
    env = source.env.model_dump(mode="json", include=_ENV_SETTINGS)
    if "env" in document:
        document = document | {"env": _laid_over(env, document["env"])}
    given = {} if document.get("agent") is None else document["agent"]
    if not isinstance(given, dict) or not isinstance(kind := given.get("type", "auto"), str):
        return document
    if kind != "auto":
        return document | {"agent": _laid_over(_agent_settings(source, kind), given)}
    agent = source.agent.model_dump(mode="json", exclude=_RUN_SETTINGS)
    if "epsilon" in given:
        agent.pop("epsilon_ladder", None)
    return document | {"agent": _laid_over(agent, given | {"type": source.agent.type})}


def with_gentle_exploration(spec: ExperimentSpec) -> ExperimentSpec:
    """An epsilon that starts at 1 would fill replay with random actions."""
    epsilon = getattr(spec.agent, "epsilon", None)
    if not spec.initial_weights or not isinstance(epsilon, EpsilonSchedule):
        return spec
    start = max(_FIRST_EPSILON, epsilon.end)
    return spec.replace_at("agent.epsilon", epsilon.with_defaults(start=start))


def _agent_settings(source: ExperimentSpec, kind: str) -> Document:
    """What an agent of type `kind` takes. It keeps what sets it apart from the source's type."""
    options = AGENT_TYPES.get(kind, PluginOptions)
    ours, theirs = options.model_fields, type(source.agent).model_fields
    shared = _AGENT_SETTINGS & ours.keys() & theirs.keys()
    names = {name for name in shared if ours[name].default == theirs[name].default}
    if not (options.uses_rewards and source.agent.uses_rewards):
        names.discard("reward_scale")
    network = source.agent.network.model_dump(mode="json", exclude_none=kind != source.agent.type)
    return source.agent.model_dump(mode="json", include=names) | {"network": network}


def _laid_over(defaults: Any, given: Any) -> Any:
    """Merges mappings, unless `given` names another kind of part. Keyword arguments stay whole."""
    if not isinstance(defaults, dict) or not isinstance(given, dict):
        return given
    if any(
        key in defaults and given.get(key, defaults[key]) != defaults[key]
        for key in ("type", "import")
    ):
        return given
    return defaults | {
        key: value if key == "kwargs" else _laid_over(defaults.get(key), value)
        for key, value in given.items()
    }
