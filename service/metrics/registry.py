"""The metrics registry. A scrape is answered in time even if the database or Redis hangs."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from threading import Lock

from prometheus_client import (
    CollectorRegistry,
    Info,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from redis import Redis, RedisError
from sqlalchemy.exc import SQLAlchemyError

from replayforge.api_schema.status import State
from replayforge.protocol.keys import require_primary
from replayforge.service.lifecycle.records import ACTIVE, now
from replayforge.service.metrics.experiments import experiment_metrics
from replayforge.service.metrics.incidents import incidents
from replayforge.service.store.queries import Filter
from replayforge.service.store.store import Store

_READ_TIMEOUT_SECONDS = 3.0  # Prometheus gives a scrape 10 s by default
_MAX_EXPERIMENTS = 1000  # the most experiments that get series of their own


def make_registry(store: Store, redis: Redis | None) -> CollectorRegistry:
    disable_created_metrics()
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    build = Info("replayforge_build", "The controller's version.", registry=registry)
    build.info({"version": version("replayforge")})
    readers = {"database": partial(_store_metrics, store)}
    if redis:
        readers["redis"] = partial(_redis_metrics, redis)
    registry.register(_Dependencies(readers))
    registry.register(incidents)
    return registry


class FleetWide(Collector):
    """A registry without the series that belong to single experiments."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            samples = family.samples
            if samples and not any("experiment" in sample.labels for sample in samples):
                yield family


class _Reader:
    """Reads in a thread of its own. While a read hangs, later scrapes wait for that same read."""

    def __init__(self, read: Callable[[], Iterator[Metric]]) -> None:
        self._read = read
        self._executor = ThreadPoolExecutor(1)
        self._lock = Lock()
        self._reading: Future[list[Metric]] | None = None

    def start(self) -> Future[list[Metric]]:
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = self._executor.submit(lambda: list(self._read()))
            return self._reading


class _Dependencies(Collector):
    def __init__(self, readers: dict[str, partial[Iterator[Metric]]]) -> None:
        self._readers = {name: _Reader(read) for name, read in readers.items()}

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily(
            "replayforge_dependency_up",
            "1 if the dependency answered this scrape.",
            labels=["dependency"],
        )
        readings = {name: reader.start() for name, reader in self._readers.items()}
        deadline = time.monotonic() + _READ_TIMEOUT_SECONDS
        for name, reading in readings.items():
            try:
                metrics = reading.result(deadline - time.monotonic())
            except (TimeoutError, RedisError, SQLAlchemyError):
                up.add_metric([name], 0)
            else:
                up.add_metric([name], 1)
                yield from metrics
        yield up


def _store_metrics(store: Store) -> Iterator[Metric]:
    """Read at each scrape, so that no series outlives its run."""
    counts, queued_since = store.count_by_state(), store.queued_since()
    states = GaugeMetricFamily("replayforge_experiments", "Experiments by state.", labels=["state"])
    for state in State:
        states.add_metric([state], counts.get(state, 0))
    yield states
    yield GaugeMetricFamily(
        "replayforge_queue_wait_seconds",
        "How long the oldest queued experiment has waited; 0 if none is queued.",
        (now() - queued_since).total_seconds() if queued_since else 0,
    )
    yield from experiment_metrics(store.newest(ACTIVE, Filter(), None, _MAX_EXPERIMENTS).items)


def _redis_metrics(redis: Redis) -> Iterator[Metric]:
    require_primary(redis)
    memory = redis.info("memory")
    yield GaugeMetricFamily(
        "replayforge_redis_memory_used_bytes", "Redis's used_memory.", memory["used_memory"]
    )
    if limit := memory.get("maxmemory"):
        yield GaugeMetricFamily(
            "replayforge_redis_memory_limit_bytes", "Redis's maxmemory, if it has one.", limit
        )
