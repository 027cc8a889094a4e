"""The queries on browsers' sessions, and on the tickets that open them."""

import hashlib
import time

import sqlalchemy as sa
from pydantic import BaseModel

from replayforge.service.store.queries import rows_of
from replayforge.service.store.tables import sessions


class Session(BaseModel):
    name: str  # of the token that it stands for
    seal: str  # ties it to that token's secret, so that it ends when the token is replaced
    origin: str | None = None  # of the page that signed in


class SessionStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, secret: str, session: Session, seconds: int) -> None:
        """Also deletes those that have expired."""
        row = {
            "digest": digest_of(secret),
            "expires_at": int(time.time()) + seconds,
            "document": session.model_dump_json(),
        }
        with self._engine.begin() as connection:
            connection.execute(sessions.delete().where(sessions.c.expires_at <= int(time.time())))
            connection.execute(sessions.insert(), row)

    def find(self, secret: str) -> Session | None:
        query = sessions.select().filter_by(digest=digest_of(secret))
        rows = rows_of(self._engine, query.where(sessions.c.expires_at > int(time.time())))
        return Session.model_validate_json(rows[0].document) if rows else None

    def remove(self, secret: str) -> bool:
        """True for only one of several callers."""
        with self._engine.begin() as connection:
            statement = sessions.delete().filter_by(digest=digest_of(secret))
            return bool(connection.execute(statement).rowcount)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
