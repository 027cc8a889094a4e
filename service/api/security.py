"""Bearer-token authentication."""

import secrets
from functools import partial
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from replayforge.api_schema.tokens import ADMIN, TokenRole
from replayforge.service.api.access import Caller
from replayforge.service.api.errors import problem, to_problem
from replayforge.service.host.data_folder import read_token
from replayforge.service.store.tokens import SECRET_PREFIX, TokenStore

METRICS_PATH = "/metrics"
OPEN_PATHS = {METRICS_PATH, "/healthz", "/readyz", "/openapi.json", "/docs"}
_WRONG_TOKEN = (
    "the token is missing, wrong or revoked; an admin can create one. The controller's own is its "
    "REPLAYFORGE_TOKEN, or else in the file `token` of its data folder"
)
_WRONG_METRICS_TOKEN = (
    "the token is wrong; the one for /metrics is in the controller's "
    "REPLAYFORGE_METRICS_TOKEN_FILE, or else in the file `metrics-token` of its data folder"
)


class RequireToken:
    """Middleware in front of the router, so that no route or verb can be left open by mistake.
    It sets `state.caller`, which is None only on an open path."""

    def __init__(
        self, app: ASGIApp, token: str, named: TokenStore, metrics_token_file: Path | None
    ) -> None:
        self._app, self._token, self._metrics_token_file = app, token, metrics_token_file
        self._named = named

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._authenticate(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _authenticate(self, scope: Scope) -> Response | None:
        credentials, path = Headers(scope=scope).get("authorization", ""), scope["path"]
        state = scope.setdefault("state", {})
        state["caller"] = None
        if path in OPEN_PATHS and not (path == METRICS_PATH and credentials):
            return None
        try:
            state["caller"] = await self._identify(credentials, path)
        except SQLAlchemyError as error:
            return to_problem(Request(scope), error)
        if state["caller"]:
            return None
        detail = _WRONG_METRICS_TOKEN if path == METRICS_PATH else _WRONG_TOKEN
        return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})

    async def _identify(self, credentials: str, path: str) -> Caller | None:
        """Nothing is cached, so that a token can be revoked or rotated at once."""
        scheme, _, given = credentials.partition(" ")
        if scheme.lower() != "bearer" or not (given := given.strip()):
            return None
        if _equal(given, self._token):
            return Caller(ADMIN, TokenRole.ADMIN)
        file = self._metrics_token_file
        if path == METRICS_PATH and file and _equal(given, read_token(file)):
            return Caller("metrics", TokenRole.VIEWER)
        if not given.startswith(SECRET_PREFIX):
            return None
        find = partial(self._named.find, given)
        entry = await run_in_threadpool(find)
        return Caller(entry.name, entry.role, lambda: not find()) if entry else None


def _equal(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(), token.encode())
