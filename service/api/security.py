"""Bearer-token authentication."""

import secrets
from pathlib import Path

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from replayforge.service.api.errors import problem
from replayforge.service.host.data_folder import read_token

METRICS_PATH = "/metrics"
OPEN_PATHS = {METRICS_PATH, "/healthz", "/readyz", "/openapi.json", "/docs"}
_WRONG_TOKEN = (
    "the token is missing or wrong; it is the controller's REPLAYFORGE_TOKEN, or else in the file "
    "`token` of its data folder"
)
_WRONG_METRICS_TOKEN = (
    "the token is wrong; the one for /metrics is in the controller's "
    "REPLAYFORGE_METRICS_TOKEN_FILE, or else in the file `metrics-token` of its data folder"
)


class RequireToken:
    """Middleware in front of the router, so that no route or verb can be left open by mistake."""

    def __init__(self, app: ASGIApp, token: str, metrics_token_file: Path | None) -> None:
        self._app, self._token, self._metrics_token_file = app, token, metrics_token_file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            app = problem(401, refusal, headers={"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)

    def _refusal(self, scope: Scope) -> str | None:
        """Why the request is refused, if it is. Sets `state.has_token` for the routes."""
        credentials = Headers(scope=scope).get("authorization", "")
        has_token = _has_bearer_token(credentials, self._token)
        if scope["path"] == METRICS_PATH and credentials and not has_token:
            file = self._metrics_token_file  # read on each request, so that the token can rotate
            if not (
                has_token := file is not None and _has_bearer_token(credentials, read_token(file))
            ):
                return _WRONG_METRICS_TOKEN
        scope.setdefault("state", {})["has_token"] = has_token
        return None if has_token or scope["path"] in OPEN_PATHS else _WRONG_TOKEN


def _has_bearer_token(credentials: str, token: str) -> bool:
    scheme, _, given = credentials.partition(" ")
    is_right = secrets.compare_digest(given.strip().encode(), token.encode())
    return scheme.lower() == "bearer" and bool(token) and is_right
