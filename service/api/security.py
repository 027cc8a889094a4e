"""The middleware that authenticates each request, and that tells browsers to trust no reply."""

from collections.abc import Sequence
from pathlib import Path
from re import Pattern

from fastapi import HTTPException
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from replayforge.api_schema.tokens import TokenRole
from replayforge.service.api.access import Caller
from replayforge.service.api.credentials import (
    KEY_HEADER,
    TICKET_PREFIX,
    Credentials,
    SessionSecret,
    is_equal,
)
from replayforge.service.api.errors import problem, to_problem
from replayforge.service.api.sessions import SIGN_IN_PATH
from replayforge.service.host.data_folder import read_token
from replayforge.service.store.tokens import SECRET_PREFIX

METRICS_PATH = "/metrics"
_WRONG_TOKEN = (
    "the token is missing, wrong or revoked; an admin can create one. The controller's own is its "
    "REPLAYFORGE_TOKEN, or else in the file `token` of its data folder"
)
_WRONG_METRICS_TOKEN = (
    "the token is wrong; the one for /metrics is in the controller's "
    "REPLAYFORGE_METRICS_TOKEN_FILE, or else in the file `metrics-token` of its data folder"
)
_DEFAULT_HEADERS = {
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class RequireToken:
    """Middleware in front of the router, so that no route or verb can be left open by mistake.
    It sets `state.caller`, which is None only on an open path."""

    def __init__(
        self,
        app: ASGIApp,
        credentials: Credentials,
        open_paths: Sequence[Pattern[str]],
        metrics_token_file: Path | None,
    ) -> None:
        self._app, self._credentials = app, credentials
        self._open_paths, self._metrics_token_file = open_paths, metrics_token_file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._authenticate(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _authenticate(self, request: Request) -> Response | None:
        path, request.state.caller = request.scope["path"], None
        is_open = any(pattern.fullmatch(path) for pattern in self._open_paths)
        if is_open and not (path == METRICS_PATH and request.headers.get("authorization")):
            return None
        try:
            request.state.caller = await self._identify(request, path)
        except (SQLAlchemyError, HTTPException) as error:
            return to_problem(request, error)
        if request.state.caller:
            return None
        detail = _WRONG_METRICS_TOKEN if path == METRICS_PATH else _WRONG_TOKEN
        return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})

    async def _identify(self, request: Request, path: str) -> Caller | None:
        credentials, headers = self._credentials, request.headers
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (given := given.strip()):
            if KEY_HEADER not in headers:
                return None
            secret = SessionSecret.of(request)
            return await run_in_threadpool(credentials.of_session, secret, headers.get("origin"))
        if admin := credentials.of_own_token(given):
            return admin
        file = self._metrics_token_file
        if path == METRICS_PATH and file and is_equal(given, read_token(file)):
            return Caller("metrics", TokenRole.VIEWER)
        if given.startswith(TICKET_PREFIX) and (request.method, path) == ("POST", SIGN_IN_PATH):
            return await run_in_threadpool(credentials.of_ticket, given)
        if given.startswith(SECRET_PREFIX):
            return await run_in_threadpool(credentials.of_named_token, given)
        return None


class GuardReplies:
    """Middleware that keeps a reply from being run, framed or cached, unless it says otherwise."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                given = dict(message["headers"])
                missing = [pair for pair in _DEFAULT_HEADERS.items() if pair[0] not in given]
                message["headers"] = [*message["headers"], *missing]
            await send(message)

        await self._app(scope, receive, guarded_send)
