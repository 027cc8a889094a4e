"""The application, and its OpenAPI document."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.routing import APIRoute
from pydantic.json_schema import models_json_schema

from replayforge.api_schema.acting import ActRequest
from replayforge.api_schema.parsing.problems import Problem
from replayforge.api_schema.resumption import Resumption
from replayforge.api_schema.scaling import Scaling
from replayforge.api_schema.stepping import StepRequest
from replayforge.api_schema.sweeps import SweepSpec
from replayforge.api_schema.tokens import TokenRequest
from replayforge.service.api import (
    agents,
    code,
    datasets,
    experiments,
    history,
    monitoring,
    pages,
    policies,
    scaling,
    sessions,
    specs,
    steps,
    sweeps,
    tokens,
)
from replayforge.service.api.access import RULES, Rule, require_role
from replayforge.service.api.context import Context
from replayforge.service.api.credentials import Credentials
from replayforge.service.api.errors import documented, handle_errors
from replayforge.service.api.onnx_exports import OnnxExports
from replayforge.service.api.security import GuardReplies, RequireToken
from replayforge.service.api.step_relay import StepRelay
from replayforge.service.api.uploads import Uploads
from replayforge.service.metrics.registry import make_registry

_DESCRIPTION = """\
Post an experiment spec, follow its training, and download a policy that acts on its own.

Errors are RFC 9457 problem documents. Later versions may add states, roles, reasons, agent types
and fields, so a client should accept values that it does not know.
"""
# Routes are tried in order, and steps come by the thousand.
_MODULES = (
    *(steps, experiments, scaling, history, policies, specs),
    *(sweeps, datasets, code, tokens, sessions, agents, monitoring, pages),
)
ROUTES = [x for module in _MODULES for x in module.router.routes if isinstance(x, APIRoute)]


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI cannot see: the token, and the bodies that the routes parse."""
        document = super().openapi()
        components = document["components"]
        bodies = ActRequest, Problem, Resumption, Scaling, StepRequest, SweepSpec, TokenRequest
        _, schemas = models_json_schema(
            [(model, "validation") for model in bodies],
            ref_template="#/components/schemas/{model}",
        )
        components["schemas"] = schemas["$defs"] | components["schemas"]
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for operations in document["paths"].values():
            for operation in operations.values():
                rule = RULES[operation["operationId"]]
                operation["security"] = [] if rule == Rule.OPEN else [{"token": []}]
                if rule not in (Rule.OPEN, Rule.READ):
                    operation["responses"]["403"] = documented(403)[403]
        return document


def create_app(context: Context, token: str, metrics_token_file: Path | None = None) -> FastAPI:
    app = _Application(
        title="Replayforge",
        version=version("replayforge"),
        description=_DESCRIPTION,
        openapi_url=None,  # `pages` serves it, under a rule like any other route
        dependencies=[Depends(require_role)],
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    app.state.registry = make_registry(context.store, context.redis)
    app.state.uploads = Uploads(context)
    app.state.onnx_exports = OnnxExports()
    app.state.open_runs = {}
    app.state.step_relay = StepRelay(context.redis) if context.redis else None
    app.state.credentials = Credentials(token, context.store.tokens)
    for module in _MODULES:
        app.include_router(module.router)
    handle_errors(app)
    app.add_middleware(
        RequireToken,
        credentials=app.state.credentials,
        open_paths=[route.path_regex for route in ROUTES if RULES.get(route.name) == Rule.OPEN],
        metrics_token_file=metrics_token_file,
    )
    app.add_middleware(GuardReplies)
    app.add_middleware(monitoring.TimeRequests, registry=app.state.registry)
    return app
