"""The agent types. A new one joins the union below and nothing else."""

from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from replayforge._api_schema.agents import (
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
from replayforge._api_schema.agents.base import AgentOptions
from replayforge._api_schema.agents.support import check_options

_AnyOptions = (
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
AgentSpec = Annotated[_AnyOptions, Field(discriminator="type"), BeforeValidator(check_options)]

AGENT_TYPES: dict[str, type[AgentOptions]] = {
    get_args(options.model_fields["type"].annotation)[0]: options
    for options in get_args(_AnyOptions)
}
