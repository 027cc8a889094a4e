"""Metrics of restarts and failures, which outlive their runs but not the controller's process."""

from collections.abc import Iterator
from threading import Lock

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role, State
from replayforge.service.lifecycle.records import Record

_DEATHS_IN_A_CRASH_LOOP = 3


class Incidents(Collector):
    def __init__(self) -> None:
        self._lock = Lock()
        self._restarts = dict.fromkeys(Role, 0)
        self._latest: dict[str, tuple[str, float]] = {}  # by reason: the experiment, and when

    def record_change(self, before: Record, after: Record) -> None:
        """Counts the restarts, failures and crash loops in a stored change of a record."""
        earlier = {worker.name: worker for worker in before.workers}
        reasons: set[str] = set()
        if after.state == State.FAILED and before.state != State.FAILED:
            reasons.add(str(after.reason))
        with self._lock:
            for worker in after.workers:
                was = earlier.get(worker.name, worker)
                self._restarts[worker.role] += max(0, worker.restarts - was.restarts)
                if worker.recent_deaths >= max(was.recent_deaths + 1, _DEATHS_IN_A_CRASH_LOOP):
                    reasons.add(Reason.CRASH_LOOP)
            self._latest |= dict.fromkeys(reasons, (after.id, after.updated_at.timestamp()))

    def collect(self) -> Iterator[Metric]:
        restarts = CounterMetricFamily(
            "replayforge_worker_restarts", "Workers started again, in any run.", labels=["role"]
        )
        latest = GaugeMetricFamily(
            "replayforge_last_incident_timestamp_seconds",
            "When a run last failed for this reason, or had a crash loop.",
            labels=["reason", "experiment"],
        )
        with self._lock:
            for role, count in self._restarts.items():
                restarts.add_metric([role], count)
            for reason, (experiment_id, when) in self._latest.items():
                latest.add_metric([reason, experiment_id], when)
        yield from (restarts, latest)


incidents = Incidents()
