"""Whom a token, a ticket or a session stands for. Nothing is cached, so a revocation is instant.

A browser sends a host's cookies to all of its ports. So a session's secret has two halves: an
HttpOnly cookie, which no script can read, and a key, which only the page's own origin can.
"""

import secrets
from typing import NamedTuple

from fastapi import HTTPException
from starlette.requests import Request

from replayforge.api_schema.tokens import ADMIN, TokenRole
from replayforge.service.api.access import Caller
from replayforge.service.store.sessions import Session, digest_of
from replayforge.service.store.tokens import TokenStore

KEY_HEADER = "X-Replayforge-Key"
TICKET_PREFIX = "rft_"


class SessionSecret(NamedTuple):
    key: str
    cookie: str

    @classmethod
    def new(cls) -> "SessionSecret":
        return cls(secrets.token_urlsafe(32), secrets.token_urlsafe(32))

    @classmethod
    def of(cls, request: Request) -> "SessionSecret":
        half = cls(request.headers.get(KEY_HEADER, ""), "")
        return half._replace(cookie=request.cookies.get(half.cookie_name, ""))

    @property
    def cookie_name(self) -> str:
        """Differs between sessions, so that two controllers on one host keep their own."""
        return f"replayforge-{digest_of(self.key)[:12]}"

    @property
    def whole(self) -> str:
        return f"session {self.key} {self.cookie}"


class Credentials:
    def __init__(self, own_token: str, named: TokenStore) -> None:
        self._own_token, self._named, self._sessions = own_token, named, named.sessions
        self._admin = Caller(ADMIN, TokenRole.ADMIN, token_digest=digest_of(own_token))

    def of_own_token(self, token: str) -> Caller | None:
        return self._admin if is_equal(token, self._own_token) else None

    def of_named_token(self, token: str) -> Caller | None:
        if not (entry := self._named.find(token)):
            return None
        return Caller(entry.name, entry.role, lambda: not self._named.find(token), digest_of(token))

    def of_ticket(self, ticket: str) -> Caller | None:
        """Uses the ticket up."""
        session = self._sessions.find(ticket)
        return self._caller(ticket, session) if session and self._sessions.remove(ticket) else None

    def of_session(self, secret: SessionSecret, origin: str | None = None) -> Caller | None:
        session = self._sessions.find(secret.whole)
        if not session or not (caller := self._caller(secret.whole, session)):
            return None
        if origin not in (None, session.origin):
            raise HTTPException(403, "the request comes from another site than the one signed in")
        return caller._replace(is_revoked=lambda: not self.of_session(secret), token_digest=None)

    def issue(self, secret: str, caller: Caller, seconds: int, origin: str | None = None) -> None:
        """Lets a ticket, or a session's whole secret, stand for the caller's token."""
        if caller.token_digest is None:  # or a session could prolong itself for ever
            raise HTTPException(403, "this takes a token, and not a browser's session")
        seal = digest_of(secret + caller.token_digest)
        self._sessions.add(secret, Session(name=caller.name, seal=seal, origin=origin), seconds)

    def end(self, secret: SessionSecret) -> None:
        self._sessions.remove(secret.whole)

    def _caller(self, secret: str, session: Session) -> Caller | None:
        if session.name == ADMIN:
            caller = self._admin
        elif found := self._named.named(session.name):
            caller = Caller(session.name, found[0].role, token_digest=found[1])
        else:
            return None
        return caller if session.seal == digest_of(f"{secret}{caller.token_digest}") else None


def is_equal(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(), token.encode())
