"""Makes sure that a database has one controller at a time.

A lock that ends with its process keeps a second controller out. Each holder also takes a fencing
token from a counter, by which a controller that lost its lock unawares detects its successor.
"""

from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from replayforge.service.store.queries import acquire_lock
from replayforge.service.store.tables import locks

_TRY_LOCK = "SELECT pg_try_advisory_lock(hashtext('replayforge'), hashtext(current_schema()))"


class StoreBusy(OSError):
    pass


class ControllerLockLost(sa.exc.SQLAlchemyError):
    """A database error, so that the reconciler blames no experiment for it."""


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
    """An advisory lock, which the server frees when the connection ends."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._connection: sa.Connection | None = None

    def hold(self) -> bool:
        """Takes the lock again if the connection broke, as when the server restarts."""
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
            connection.invalidate()  # a pooled connection would keep the lock
            connection.close()


class ControllerLock:
    def __init__(self, engine: sa.Engine) -> None:
        """Raises `StoreBusy` while another controller holds the lock."""
        self._engine = engine
        self._lock = (_SqliteLock if engine.dialect.name == "sqlite" else _PostgresLock)(engine)
        self._hold()
        try:
            with engine.begin() as connection:
                self._fencing_token = acquire_lock(connection, "controller")
        except BaseException:
            self.release()
            raise

    def confirm(self) -> None:
        """Raises `ControllerLockLost` after a takeover, and `StoreBusy` while one is possible."""
        try:
            self._hold()
        finally:
            with self._engine.connect() as connection:
                self.fence(connection)

    def fence(self, connection: sa.Connection) -> None:
        if (
            connection.scalar(sa.select(locks.c.turn).filter_by(name="controller"))
            != self._fencing_token
        ):
            raise ControllerLockLost("another controller has taken over, so this one stops")

    def release(self) -> None:
        self._lock.release()

    def _hold(self) -> None:
        if not self._lock.hold():
            raise StoreBusy(f"another controller is using the database {self._engine.url.database}")
