"""Signing a browser in and out."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from replayforge.api_schema.tokens import Identity, NewSession, Ticket
from replayforge.service.api.access import CallerDep
from replayforge.service.api.credentials import TICKET_PREFIX, Credentials, SessionSecret
from replayforge.service.api.errors import documented

SIGN_IN_PATH = "/v1/session"
_DAY = 24 * 3600
_SESSION_SECONDS = 30 * _DAY
_TICKET_SESSION_SECONDS = _DAY  # every `run` has a new port, and their cookies would pile up
_TICKET_SECONDS = 15 * 60

router = APIRouter(tags=["Sessions"], responses=documented(401, 503))


async def _credentials(request: Request) -> Credentials:
    return request.app.state.credentials


CredentialsDep = Annotated[Credentials, Depends(_credentials)]


@router.get("/v1/me")
async def get_identity(caller: CallerDep) -> Identity:
    """The caller's name and role."""
    return Identity(name=caller.name, role=caller.role)


@router.post(SIGN_IN_PATH, responses=documented(507))
def sign_in(
    credentials: CredentialsDep, caller: CallerDep, request: Request, response: Response
) -> NewSession:
    """Sets an HttpOnly cookie, which with `key` stands for the token for 30 days, or for a day
    if a ticket was given. Revoking the token ends the session."""
    is_ticket = f" {TICKET_PREFIX}" in request.headers.get("authorization", "")
    secret = SessionSecret.new()
    seconds = _TICKET_SESSION_SECONDS if is_ticket else _SESSION_SECONDS
    credentials.issue(secret.whole, caller, seconds, request.headers.get("origin"))
    _set_cookie(request, response, secret, seconds)
    return NewSession(name=caller.name, role=caller.role, key=secret.key)


@router.delete(SIGN_IN_PATH, status_code=204, responses=documented(507))
def sign_out(credentials: CredentialsDep, request: Request, response: Response) -> None:
    """Ends the caller's session, if it has one."""
    secret = SessionSecret.of(request)
    credentials.end(secret)
    _set_cookie(request, response, secret._replace(cookie=""), 0)


@router.post(f"{SIGN_IN_PATH}/tickets", responses=documented(507))
def create_ticket(credentials: CredentialsDep, caller: CallerDep) -> Ticket:
    """A secret that signs a browser in as the caller, once, within 15 minutes."""
    ticket = TICKET_PREFIX + secrets.token_urlsafe(16)
    credentials.issue(ticket, caller, _TICKET_SECONDS)
    return Ticket(ticket=ticket)


def _set_cookie(request: Request, response: Response, secret: SessionSecret, seconds: int) -> None:
    """With no path, a browser takes the route's folder: /v1, after any prefix of a proxy."""
    address = request.headers.get("origin", str(request.url))  # a proxy may have ended the TLS
    response.set_cookie(
        secret.cookie_name,
        secret.cookie,
        max_age=seconds,
        path=None,
        secure=address.startswith("https:"),
        httponly=True,
        samesite="strict",
    )
