"""The catalogue of agent types."""

import inspect
from functools import cache

from fastapi import APIRouter

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.agents.support import FEATURES, unsupported_by
from replayforge.api_schema.payloads import AgentType, Page, Support
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.api.errors import documented

router = APIRouter(tags=["Agents"], responses=documented(401))


@router.get("/v1/agents")
def list_agents() -> Page[AgentType]:
    """Each value of `agent.type`, with its options, its defaults and what it supports."""
    return Page(items=[_describe(name) for name in AGENT_TYPES])


@cache
def _describe(name: str) -> AgentType:
    options = AGENT_TYPES[name]
    spec = ExperimentSpec.defaults_for(name)
    return AgentType(
        type=name,
        summary=inspect.getdoc(options) or "",
        options=options.model_json_schema(),
        defaults=spec.model_dump(mode="json", include={"agent", "replay"}),
        supports=Support(
            actions=list(options.action_kinds),
            features=[feature for feature in FEATURES if feature not in unsupported_by(name)],
            unsupported=unsupported_by(name),
        ),
    )
