"""The right to be a store's one controller.

A lock that ends with its process keeps a second controller out. Each holder also takes a numbered
turn, by which one that lost its lock unawares learns that another came after it.
"""

from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from replayforge.service.store.queries import take_turn
from replayforge.service.store.tables import locks

_TRY_LOCK = "SELECT pg_try_advisory_lock(hashtext('replayforge'), hashtext(current_schema()))"


class StoreBusy(OSError):
    pass


class ClaimLost(sa.exc.SQLAlchemyError):
    """Of this kind, so that no experiment is blamed for it."""


class _SqliteLock:
    def __init__(self, engine: sa.Engine) -> None:
        database = Path(str(engine.url.database)).resolve()
        self._lock = FileLock(f"{database}.lock", thread_local=False)

    def hold(self) -> bool:
        try:
            if not self._lock.is_locked:
                self._lock.acquire(timeout=0)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()


class _PostgresLock:
    """The server frees it when its connection ends."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: sa.Connection | None = None

    def hold(self) -> bool:
        """Takes it again if the connection broke, as when the server restarts."""
        if self._connection:
            try:
                self._connection.exec_driver_sql("SELECT 1")
                return True
            except sa.exc.DBAPIError:
                self.release()
        self._connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        is_held = False
        try:
            is_held = self._connection.exec_driver_sql(_TRY_LOCK).scalar_one()
        finally:
            if not is_held:
                self.release()
        return is_held

    def release(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.invalidate()  # in the pool it would keep the lock
            connection.close()


class Claim:
    def __init__(self, engine: sa.Engine) -> None:
        """Raises `StoreBusy` while another holds it."""
        self._engine = engine
        self._lock = (_SqliteLock if engine.dialect.name == "sqlite" else _PostgresLock)(engine)
        self._hold()
        try:
            with engine.begin() as connection:
                self._turn = take_turn(connection, "controller")
        except BaseException:
            self.release()
            raise

    def confirm(self) -> None:
        """Raises `ClaimLost` once another has had it, and `StoreBusy` while that is unclear."""
        try:
            self._hold()
        finally:
            with self._engine.connect() as connection:
                self.fence(connection)

    def fence(self, connection: sa.Connection) -> None:
        if connection.scalar(sa.select(locks.c.turn).filter_by(name="controller")) != self._turn:
            raise ClaimLost("another controller has taken over, so this one stops")

    def release(self) -> None:
        self._lock.release()

    def _hold(self) -> None:
        if not self._lock.hold():
            raise StoreBusy(f"another controller is using the database {self._engine.url.database}")
