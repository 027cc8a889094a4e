"""The agent types. Add a new one to the union below, and any feature it lacks to `support.py`."""

from typing import Annotated, get_args

from pydantic import BeforeValidator, Discriminator, Field, Tag

from replayforge.api_schema.agents import (
    coupled,
    ensemble,
    iql,
    linucb,
    momentum,
    munchausen,
    offline,
    q_learning,
    qt_opt,
    reward_free,
    sac,
    sac_presets,
    td3,
)
from replayforge.api_schema.agents.auto_options import AUTO, AutoOptions
from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.plugin import PluginOptions
from replayforge.api_schema.agents.support import check_options
from replayforge.api_schema.base import conflict
from replayforge.api_schema.parsing.problems import BUILT_IN_TAG, PLUGIN_TAG

_MAX_LISTED_TYPES = 4
_BuiltInOptions = (
    q_learning.DqnOptions
    | q_learning.C51Options
    | q_learning.QrDqnOptions
    | q_learning.RainbowOptions
    | q_learning.ApeXOptions
    | q_learning.R2d2Options
    | munchausen.MunchausenOptions
    | momentum.MomentumOptions
    | coupled.CoupledOptions
    | ensemble.BootstrappedOptions
    | ensemble.DqnIdsOptions
    | ensemble.C51IdsOptions
    | ensemble.QrDqnIdsOptions
    | linucb.LinUcbOptions
    | sac.SacOptions
    | sac_presets.XqcOptions
    | sac_presets.SimbaV2Options
    | sac_presets.TqcOptions
    | td3.Td3Options
    | sac.DrqOptions
    | qt_opt.QtOptOptions
    | iql.IqlOptions
    | td3.Td3BcOptions
    | offline.CqlOptions
    | offline.BcOptions
    | reward_free.RceOptions
    | reward_free.SqilOptions
    | reward_free.CLearningOptions
)


def _built_in_or_plugin(agent: object) -> str:
    name = agent.get("type") if isinstance(agent, dict) else getattr(agent, "type", None)
    return PLUGIN_TAG if isinstance(name, str) and "." in name.strip(".") else BUILT_IN_TAG


def _auto_unless_named(agent: object) -> object:
    agent = {} if agent is None else agent
    if not isinstance(agent, dict) or agent.get("type", AUTO) != AUTO:
        return agent
    for key in agent:
        owners = [name for name, options in AGENT_TYPES.items() if key in options.model_fields]
        if owners and key not in AutoOptions.model_fields:
            listed = ", ".join(owners[:_MAX_LISTED_TYPES])
            raise conflict(
                key, f"is not a setting of every agent; name an agent.type, such as {listed}"
            )
    return agent | {"type": AUTO}


AgentSpec = Annotated[
    Annotated[AutoOptions | _BuiltInOptions, Field(discriminator="type"), Tag(BUILT_IN_TAG)]
    | Annotated[PluginOptions, Tag(PLUGIN_TAG)],
    Discriminator(_built_in_or_plugin),
    BeforeValidator(check_options),
    BeforeValidator(_auto_unless_named),
]

# The agents that can train, so without `auto`.
AGENT_TYPES: dict[str, type[AgentOptions]] = {
    get_args(options.model_fields["type"].annotation)[0]: options
    for options in get_args(_BuiltInOptions)
}
