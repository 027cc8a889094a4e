"""The agent types. Add a new one to the union below, and any feature it lacks to `support.py`."""

from typing import Annotated, get_args

from pydantic import BeforeValidator, Discriminator, Field, Tag

from replayforge.api_schema.agents import (
    ensemble,
    linucb,
    momentum,
    munchausen,
    offline,
    q_learning,
    qt_opt,
    reward_free,
    sac,
    td3,
)
from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.plugin import PluginOptions
from replayforge.api_schema.agents.support import check_options
from replayforge.api_schema.parsing.problems import BUILT_IN_TAG, PLUGIN_TAG

_BuiltInOptions = (
    q_learning.DqnOptions
    | q_learning.C51Options
    | q_learning.QrDqnOptions
    | q_learning.RainbowOptions
    | q_learning.ApeXOptions
    | q_learning.R2d2Options
    | munchausen.MunchausenOptions
    | momentum.MomentumOptions
    | ensemble.BootstrappedOptions
    | ensemble.DqnIdsOptions
    | ensemble.C51IdsOptions
    | ensemble.QrDqnIdsOptions
    | linucb.LinUcbOptions
    | sac.SacOptions
    | td3.Td3Options
    | sac.DrqOptions
    | qt_opt.QtOptOptions
    | offline.CqlOptions
    | offline.BcOptions
    | reward_free.RceOptions
    | reward_free.SqilOptions
    | reward_free.CLearningOptions
)


def _built_in_or_plugin(agent: object) -> str:
    name = agent.get("type") if isinstance(agent, dict) else getattr(agent, "type", None)
    return PLUGIN_TAG if isinstance(name, str) and "." in name.strip(".") else BUILT_IN_TAG


AgentSpec = Annotated[
    Annotated[_BuiltInOptions, Field(discriminator="type"), Tag(BUILT_IN_TAG)]
    | Annotated[PluginOptions, Tag(PLUGIN_TAG)],
    Discriminator(_built_in_or_plugin),
    BeforeValidator(check_options),
]

AGENT_TYPES: dict[str, type[AgentOptions]] = {
    get_args(options.model_fields["type"].annotation)[0]: options
    for options in get_args(_BuiltInOptions)
}
