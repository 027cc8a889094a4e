"""Tells an outage or a full disk of the database from a mistake in a query."""

import sqlite3

from sqlalchemy import exc

from replayforge.service.store.controller_lock import ControllerLockLost

_POSTGRES_DISK_FULL = "53100"


def is_disk_full(error: exc.SQLAlchemyError) -> bool:
    cause = getattr(error, "orig", None)
    if isinstance(cause, sqlite3.Error):
        # SQLite gives IOERR_SHMSIZE when it cannot grow the index of its write-ahead log.
        full = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE
        return getattr(cause, "sqlite_errorcode", None) in full
    return getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL


def is_outage(error: exc.SQLAlchemyError) -> bool:
    return isinstance(error, exc.OperationalError | exc.TimeoutError | ControllerLockLost)


def explain(error: exc.SQLAlchemyError) -> str:
    """The driver's message on one line, without the statement."""
    return " ".join(str(getattr(error, "orig", None) or error).split())
