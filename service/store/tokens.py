"""The queries on named tokens. A secret is random, so a plain hash protects it."""

import secrets

import sqlalchemy as sa

from replayforge.api_schema.base import composed
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.tokens import NewToken, TokenEntry
from replayforge.service.store.queries import Filter, newest_page, rows_of
from replayforge.service.store.sessions import SessionStore, digest_of
from replayforge.service.store.tables import tokens

SECRET_PREFIX = "rf_"


class UnknownToken(LookupError):
    pass


class TokenStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.sessions = SessionStore(engine)

    def add(self, entry: TokenEntry) -> NewToken | None:
        """None if a token has this name already."""
        secret = SECRET_PREFIX + secrets.token_urlsafe(32)
        row = {
            "name": entry.name,
            "digest": digest_of(secret),
            "document": entry.model_dump_json(),
        }
        try:
            with self._engine.begin() as connection:
                connection.execute(tokens.insert(), row)
        except sa.exc.IntegrityError:
            return None
        return NewToken(**dict(entry), token=secret)

    def find(self, secret: str) -> TokenEntry | None:
        rows = rows_of(self._engine, tokens.select().filter_by(digest=digest_of(secret)))
        return TokenEntry.model_validate_json(rows[0].document) if rows else None

    def named(self, name: str) -> tuple[TokenEntry, str] | None:
        """The token with this name, and the digest of its secret."""
        rows = rows_of(self._engine, tokens.select().filter_by(name=name))
        return (TokenEntry.model_validate_json(rows[0].document), rows[0].digest) if rows else None

    def newest(self, cursor: int | None, limit: int) -> Page[TokenEntry]:
        rows, next_cursor = newest_page(self._engine, tokens.select(), Filter(), cursor, limit)
        items = [TokenEntry.model_validate_json(row.document) for row in rows]
        return Page(items=items, next_cursor=next_cursor)

    def remove(self, name: str) -> None:
        with self._engine.begin() as connection:
            if not connection.execute(tokens.delete().filter_by(name=composed(name))).rowcount:
                raise UnknownToken(f"there is no token with the name {name!r}")
