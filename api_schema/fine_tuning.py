"""The defaults of a spec with `initial_weights`, which keep the policy that it copies."""

from collections.abc import Collection
from typing import Any

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.agents.auto_options import AUTO
from replayforge.api_schema.agents.plugin import PluginOptions
from replayforge.api_schema.agents.q_base import EpsilonSchedule
from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.spec import ExperimentSpec

Document = dict[str, Any]

# The settings that fix the shapes of the weights, or what their inputs and outputs mean.
_ENV_SETTINGS = {"frame_stack", "action_repeat", "ignore_observations"}
WEIGHT_SETTINGS = {
    "reward_scale",
    "value_rescaling",
    "dueling",
    "noisy",
    "distribution",
    "couplings",
    "critic_count",
    "policy_hidden",
    "heads",
    "prior_scale",
}
# What the choice of an agent sets in `replay`, and what in `agent` fitted only the source's run.
_REPLAY_SETTINGS = {
    "samples_per_insert",
    "priority_exponent",
    "sequence_length",
    "burn_in",
    "hindsight",
}
_RUN_SETTINGS = {"epsilon", "learning_rate_over_updates", "encoder_updates", "l2"}
_FIRST_EPSILON = 0.1
_FIRST_TEMPERATURE = 0.05  # the usual one would soon make a policy that had none nearly random


def following(document: Document, source: ExperimentSpec) -> Document:
    """The submitted spec, with the source's value of each such setting that it leaves out."""
    theirs, agent = source.model_dump(mode="json"), _section(document, "agent")
    kind = str(agent.get("type", AUTO))
    has_env = "env" in document or _section(document, "data").get("offline")
    defaults = {"env": _env_settings(theirs["env"], _section(document, "env"))} if has_env else {}
    if kind != AUTO:
        defaults["agent"] = _weight_settings(theirs["agent"], source, kind)
    elif _has_data_for(source, document):
        defaults |= _whole_agent(theirs, document)
    elif source.agent.online_successor and not _section(document, "data").get("examples"):
        kind = source.agent.online_successor
        defaults["agent"] = _weight_settings(theirs["agent"], source, kind) | {"type": kind}
    else:
        defaults["agent"] = _only(theirs["agent"], {"network"})
    if agent.get("type") == AUTO:
        document = document | {"agent": agent | _only(defaults["agent"], {"type"})}
    return _laid_over(defaults, document)


def check_reward_scale(spec: ExperimentSpec, source: ExperimentSpec) -> None:
    """Values learnt under a measured scale mean nothing under a fixed one, and the reverse."""
    ours, theirs = spec.agent, source.agent
    if all(agent.type != AUTO and agent.uses_rewards for agent in (ours, theirs)) and (
        ours.measures_rewards != theirs.measures_rewards
    ):
        raise invalid(
            "agent.reward_scale",
            f"is {ours.reward_scale}, but the initial weights learnt their values with "
            f"{theirs.reward_scale}; leave it out",
        )


def with_gentle_exploration(spec: ExperimentSpec) -> ExperimentSpec:
    """An epsilon that starts at 1 would fill replay with random actions."""
    epsilon = getattr(spec.agent, "epsilon", None)
    if not spec.initial_weights or not isinstance(epsilon, EpsilonSchedule):
        return spec
    start = max(_FIRST_EPSILON, epsilon.end)
    return spec.replace_at("agent.epsilon", epsilon.with_defaults(start=start))


def _env_settings(source: Document, given: Document) -> Document:
    """A run with no Python environment also takes the spaces that it does not declare."""
    if given.get("id") or given.get("import"):
        return _only(source, _ENV_SETTINGS)
    spaces = {key for key in ("observation_space", "action_space") if source[key]} - given.keys()
    return _only(source, _ENV_SETTINGS - {"action_repeat"} | spaces)


def _weight_settings(agent: Document, source: ExperimentSpec, kind: str) -> Document:
    """What an agent of type `kind` takes. It keeps what sets it apart from the source's type."""
    options = AGENT_TYPES.get(kind, PluginOptions)
    ours, theirs = options.model_fields, type(source.agent).model_fields
    shared = WEIGHT_SETTINGS & ours.keys() & theirs.keys()
    names = {name for name in shared if ours[name].default == theirs[name].default}
    if not (options.uses_rewards and source.agent.uses_rewards):
        names.discard("reward_scale")
    network = agent.get("network", {})
    if kind != source.agent.type:
        network = {key: value for key, value in network.items() if value is not None}
    settings = _only(agent, names) | {"network": network}
    if "learn_temperature" in ours.keys() - theirs.keys():
        settings["temperature"] = _FIRST_TEMPERATURE
    return settings


def _has_data_for(source: ExperimentSpec, document: Document) -> bool:
    needs, data = source.agent.needs_data, _section(document, "data")
    return not needs or any(data.get(field) for field in needs)


def _whole_agent(source: Document, document: Document) -> Document:
    left_out = set(_RUN_SETTINGS)
    if "epsilon" in _section(document, "agent"):
        left_out.add("epsilon_ladder")
    stop, replay = _section(document, "stop"), _section(document, "replay")
    has_ratio = (source["replay"] | replay).get("samples_per_insert", True)
    counts_updates = stop.get("updates") or (stop.get("env_steps") and has_ratio)
    if not counts_updates or "learning_rate" in _section(document, "agent"):
        left_out |= {"final_learning_rate", "learning_rate_curve"}
    if _section(document, "learner"):  # other devices may not divide the source's batch
        left_out |= {"batch_size", "samples_per_insert"}
    is_online = not (source["data"]["offline"] or _section(document, "data").get("offline"))
    return {
        "actors": _only(source["actors"], {"envs"} if is_online else ()),
        "agent": _only(source["agent"], source["agent"].keys() - left_out),
        "replay": _only(source["replay"], _REPLAY_SETTINGS - left_out if is_online else ()),
    }


def _section(document: Document, name: str) -> Document:
    """Empty for a section that is no mapping, which validation then refuses."""
    return section if isinstance(section := document.get(name), dict) else {}


def _only(section: Document, keys: Collection[str]) -> Document:
    return {key: value for key, value in section.items() if key in keys}


def _laid_over(defaults: Any, given: Any) -> Any:
    """Merges mappings, unless `given` names another kind of part. Keyword arguments stay whole."""
    if not isinstance(defaults, dict) or not isinstance(given, dict):
        return given
    if any(
        defaults[key] != given[key] for key in {"type", "import"} & defaults.keys() & given.keys()
    ):
        return given
    return defaults | {
        key: value if key == "kwargs" else _laid_over(defaults.get(key), value)
        for key, value in given.items()
    }
