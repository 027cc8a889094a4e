"""Connects to the database, and brings its schema up to date."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from replayforge._service.folder import DataFolder
from replayforge._service.settings import Settings


def open_database(settings: Settings) -> sa.Engine:
    default = sa.URL.create("sqlite", database=str(settings.data_dir / "replayforge.db"))
    engine = sa.create_engine(settings.database_url or default, pool_pre_ping=True)
    if engine.dialect.name == "sqlite":
        sa.event.listen(engine, "connect", _tune_sqlite)
    config = Config()
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    with DataFolder(settings.data_dir).lock("migration"), engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    return engine


def _tune_sqlite(connection: Any, _: Any) -> None:
    """Lets several processes share the file, and keeps frequent commits cheap."""
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "synchronous = NORMAL"):
        connection.execute(f"PRAGMA {pragma}")
