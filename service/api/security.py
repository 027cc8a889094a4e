"""Who may call the API."""

import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from replayforge._service.api.errors import problem

OPEN_PATHS = {"/metrics", "/healthz", "/readyz", "/openapi.json", "/docs"}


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
