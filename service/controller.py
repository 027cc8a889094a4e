"""Puts the store, Redis, a backend and the reconciler together, and takes them down again."""

import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from filelock import Timeout
from sqlalchemy.exc import OperationalError

from replayforge.api_schema.status import State
from replayforge.protocol.keys import connect
from replayforge.service.api.context import Context
from replayforge.service.backends.base import Backend
from replayforge.service.backends.local import LocalBackend
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.private_redis import PrivateRedis
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import ACTIVE, Record, RequestedAction
from replayforge.service.reconciler.reconciler import Reconciler
from replayforge.service.settings import Settings
from replayforge.service.store.controller_lock import StoreBusy
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store

BackendFactory = Callable[[Settings, str], Backend]
_SHORT_PAUSE_SECONDS = 0.1
_LONG_PAUSE_SECONDS = 0.5  # while runs only train, leave the cores to them

logger = logging.getLogger(__name__)


class FolderBusy(OSError):
    pass


def configured_backend(settings: Settings, redis_url: str) -> Backend:
    if settings.backend == "local":
        return LocalBackend(settings, redis_url)
    from replayforge.service.backends.kubernetes.backend import KubernetesBackend  # slow to load

    return KubernetesBackend(settings)


class Controller:
    """Has no thread of its own: the caller drives it by calling `run_pass` in a loop."""

    def __init__(
        self, context: Context, reconciler: Reconciler, private_redis: PrivateRedis | None
    ) -> None:
        self.context = context
        self._reconciler = reconciler
        self._private_redis = private_redis

    def run_pass(self, only: Collection[str] | None = None) -> float:
        """Reconciles each experiment once. Returns the seconds to pause before the next pass."""
        try:
            DataFolder(self.context.settings.data_dir).update_ballast()
            self.context.store.confirm_controller_lock()
            records = self._reconciler.run_pass(only)
            self.ensure_redis()  # after the pass, so that runs can stop even if Redis cannot start
        except (OperationalError, OSError) as error:
            logger.warning("Will try again after %r", error)
            return 1.0
        is_steady = {record.state for record in records} - {State.QUEUED} == {State.RUNNING}
        is_urgent = any(map(self._reconciler.searches.is_young_trial, records))
        return _LONG_PAUSE_SECONDS if is_steady and not is_urgent else _SHORT_PAUSE_SECONDS

    def ensure_redis(self) -> None:
        if self._private_redis:
            self._private_redis.ensure_running()

    def settle(self, ids: Collection[str]) -> None:
        """Carries out the requested actions of these experiments, and touches no others."""
        while True:
            pause = self.run_pass(ids)  # also adopts the runs whose commands have died
            records = self._reconciler.own_records()
            pending = [record for record in records if record.id in ids and record.requested_action]
            if not pending:
                return
            outage = self._reconciler.artifacts.error
            for record in pending:
                if record.controller_error and record.state not in ACTIVE:  # no retry would help
                    raise OSError(record.controller_error)
                if outage and record.requested_action == RequestedAction.DELETE:
                    raise OSError(f"{outage} The next `replayforge serve` erases the run's files.")
            time.sleep(pause)

    def drain(self, pause: Callable[[float], None] = time.sleep) -> None:
        """Checkpoints and stops every run. A `KeyboardInterrupt` meanwhile kills the workers."""
        self._reconciler.is_shutting_down = True
        while active := self.active_records():
            try:
                pause(self.run_pass())
            except KeyboardInterrupt:
                self.kill_workers(active)

    def kill_workers(self, records: list[Record]) -> None:
        for record in records:
            for worker in record.workers:
                self.context.backend.stop(record.worker_id(worker), force=True)

    def active_records(self) -> list[Record]:
        return [record for record in self._reconciler.own_records() if record.state in ACTIVE]


@contextmanager
def folder_controller(
    settings: Settings, admits_since: datetime | None = None
) -> Iterator[Controller]:
    """The one controller of the data folder. It adopts the runs that an earlier one left."""
    lock = DataFolder(settings.data_dir).lock("controller")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise FolderBusy(f"another controller is using {settings.data_dir}") from None
    try:
        # Workers need Redis for their last checkpoint, once the lease has run out.
        linger = settings.lease_seconds + settings.suspend_seconds
        redis = None if settings.redis_url else PrivateRedis(settings.data_dir / "redis", linger)
        with _assemble(settings, redis, configured_backend, None, admits_since) as controller:
            yield controller
    finally:
        lock.release()


@contextmanager
def own_controller(
    settings: Settings, make_backend: BackendFactory = configured_backend
) -> Iterator[Controller]:
    """A command's own controller, which runs only the experiments submitted through it."""
    with ExitStack() as stack:
        redis = None
        if not settings.redis_url:
            folder = Path(tempfile.mkdtemp(prefix="replayforge-"))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            redis = PrivateRedis(folder)
        command = ProcessRef.of(os.getpid())
        yield stack.enter_context(_assemble(settings, redis, make_backend, command, None))


@contextmanager
def idle_context(settings: Settings) -> Iterator[Context]:
    """A context for routes that read records and record requests, with no reconciler."""
    store = Store(open_database(settings))
    try:
        yield Context(settings, store, LocalBackend(settings, redis_url=""))
    finally:
        store.close()


@contextmanager
def _assemble(
    settings: Settings,
    private_redis: PrivateRedis | None,
    make_backend: BackendFactory,
    command: ProcessRef | None,
    admits_since: datetime | None,
) -> Iterator[Controller]:
    redis_url = private_redis.url if private_redis else str(settings.redis_url)
    store, backend = Store(open_database(settings)), make_backend(settings, redis_url)
    if command is None:
        try:
            store.acquire_controller_lock()
        except StoreBusy as error:
            store.close()
            raise FolderBusy(str(error)) from None
    client = connect(redis_url, retries=1)  # the retry replaces a connection that has gone stale
    reconciler = Reconciler(settings, store, backend, client, command, admits_since)
    context = Context(settings, store, backend, client, command)
    controller = Controller(context, reconciler, private_redis)
    try:
        controller.ensure_redis()
        yield controller
    finally:
        client.close()
        backend.close()
        if private_redis and not controller.active_records():
            private_redis.stop()
        store.close()
