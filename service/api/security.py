"""Who may call the API, and which code a spec may import."""

import secrets
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from replayforge._api_schema.problems import Fault, InvalidInput
from replayforge._api_schema.spec import ExperimentSpec
from replayforge._service.api.errors import problem

OPEN_PATHS = {"/metrics", "/healthz", "/readyz", "/openapi.json", "/docs"}
_ALWAYS_ALLOWED = "gymnasium.wrappers"


class RequireToken:
    """Sits before the router, so that no route or verb can be left open by mistake."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] not in OPEN_PATHS:
            scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(token.strip().encode(), self._token)
            if scheme.lower() != "bearer" or not is_right:
                detail = (
                    "the token is missing or wrong; it is the controller's REPLAYFORGE_TOKEN, or "
                    "else in the file `token` of its data folder"
                )
                app = problem(401, detail, headers={"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)


def check_modules(
    spec: ExperimentSpec,
    allowed: Sequence[str],
    setting: str = "the controller's REPLAYFORGE_ALLOWED_MODULES",
) -> None:
    prefixes = tuple(f"{prefix}." for prefix in (*allowed, _ALWAYS_ALLOWED))
    faults = [
        Fault(field=field, message=f"the module {module} is not allowed; add it to {setting}")
        for field, module in spec.imported_modules().items()
        if not f"{module}.".startswith(prefixes)
    ]
    if faults:
        raise InvalidInput(faults)
