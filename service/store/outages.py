"""Tells the database's own troubles from mistakes in a query."""

import sqlite3

from sqlalchemy import exc

from replayforge.service.store.claim import ClaimLost

_POSTGRES_DISK_FULL = "53100"


def is_disk_full(error: exc.SQLAlchemyError) -> bool:
    cause = getattr(error, "orig", None)
    if isinstance(cause, sqlite3.Error):
        # The second is how it fails to grow the index of its log.
        full = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE
        return getattr(cause, "sqlite_errorcode", None) in full
    return getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL


def is_outage(error: exc.SQLAlchemyError) -> bool:
    return isinstance(error, exc.OperationalError | exc.TimeoutError | ClaimLost)


def explain(error: exc.SQLAlchemyError) -> str:
    """The driver's own words on one line, without the statement."""
    return " ".join(str(getattr(error, "orig", None) or error).split())
