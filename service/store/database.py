"""Connects to the database, and brings its schema up to date."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from replayforge.api_schema.parsing.problems import invalid
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.settings import PREFIX, Settings

_SETTING = f"{PREFIX}DATABASE_URL"
# Client and server each notice within about 25 s that the other's machine is gone.
_POSTGRES_OPTIONS = {
    "application_name": "replayforge",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_POSTGRES_SESSION = {
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "idle_in_transaction_session_timeout": "60000",  # a frozen process must not keep its locks
    "default_transaction_isolation": "'read committed'",  # `acquire_lock` relies on this
}


def open_database(settings: Settings) -> sa.Engine:
    default = sa.URL.create("sqlite", database=str(settings.data_dir / "replayforge.db"))
    url = _parse(settings.database_url) if settings.database_url else default
    try:
        engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except ImportError:
        raise invalid(_SETTING, "PostgreSQL needs Replayforge's `postgres` extra") from None
    is_sqlite = engine.dialect.name == "sqlite"
    sa.event.listen(engine, "connect", _tune_sqlite if is_sqlite else _tune_postgres)
    config = Config()
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    with DataFolder(settings.data_dir).lock("migration"), engine.begin() as connection:
        # One transaction, and one process at a time, whatever its data folder.
        connection.exec_driver_sql(
            "BEGIN IMMEDIATE"
            if is_sqlite
            else "SELECT pg_advisory_xact_lock(hashtext('replayforge migration'))"
        )
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    return engine


def _parse(text: str) -> sa.URL:
    """Parses a database URL. Errors quote no part of it, since any part may hold a password."""
    malformed = invalid(
        _SETTING,
        "should look like sqlite:////folder/file.db or postgresql://user:password@host/database, "
        "with %40 for any other @",
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise malformed from None
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        if text.partition("://")[2].partition(":")[2].count("@") > 1:
            raise malformed
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_OPTIONS, **url.query})
    is_file = url.database not in (None, "", ":memory:") and not (url.host or url.username)
    if url.drivername in ("sqlite", "sqlite+pysqlite") and is_file:
        return url
    raise malformed


def _tune_sqlite(connection: Any, _: Any) -> None:
    """Lets several processes share the file, and keeps frequent commits cheap."""
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "synchronous = NORMAL"):
        connection.execute(f"PRAGMA {pragma}")


def _tune_postgres(connection: Any, _: Any) -> None:
    connection.execute(
        "; ".join(f"SET {name} = {value}" for name, value in _POSTGRES_SESSION.items())
    )
    connection.commit()
