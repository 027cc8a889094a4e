"""The agent types. A new one joins the union below and nothing else."""

from typing import Annotated, get_args

from pydantic import Field

from replayforge._api_schema.agents.base import AgentOptions
from replayforge._api_schema.agents.q_learning import C51Options, DqnOptions, RainbowOptions
from replayforge._api_schema.agents.sac import SacOptions

_AnyOptions = DqnOptions | C51Options | RainbowOptions | SacOptions
AgentSpec = Annotated[_AnyOptions, Field(discriminator="type")]

AGENT_TYPES: dict[str, type[AgentOptions]] = {
    get_args(options.model_fields["type"].annotation)[0]: options
    for options in get_args(_AnyOptions)
}
