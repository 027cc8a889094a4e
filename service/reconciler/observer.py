"""Reads what the transition function needs. It changes no record, Redis key or artifact."""

import time
from dataclasses import dataclass, replace
from datetime import timedelta

from replayforge.api_schema.base import MAX_COUNT
from replayforge.protocol.control import RunControl
from replayforge.protocol.messages import FinalScoreReport
from replayforge.service.backends.base import Backend
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.plan import Observed
from replayforge.service.lifecycle.records import ACTIVE, Record, now
from replayforge.service.reconciler.artifacts_status import ArtifactsStatus
from replayforge.service.reconciler.redis_status import RedisStatus
from replayforge.service.scheduler.admission import Admission
from replayforge.service.scheduler.memory import MemoryCapacity
from replayforge.service.settings import Settings
from replayforge.service.store.store import Store


@dataclass
class Observer:
    settings: Settings
    store: Store
    backend: Backend
    redis: RedisStatus
    artifacts: ArtifactsStatus
    machine_bytes: int | None
    command: ProcessRef | None

    def observe(
        self, record: Record, admission: Admission | None, is_shutting_down: bool
    ) -> Observed:
        observed = Observed(time.time(), admission=admission, is_shutting_down=is_shutting_down)
        if admission:
            observed.capacity = self.capacity()
        elif record.state in ACTIVE:
            # Workers before Redis, so that the last reports of a dead worker are never missed.
            launched = [record.worker_id(worker) for worker in record.workers if worker.attempt]
            observed.workers = self.backend.observe_all(launched)
            # After a controller error the run is not read, since reading may be what raised it.
            if not (self.redis.error or record.controller_error):
                with self.redis.recording_outage():
                    self._read_run(record, observed)
        return self.with_outages(observed)

    def with_outages(self, observed: Observed) -> Observed:
        """Adds the outages of Redis and of the artifacts' store that this pass has met so far."""
        return replace(
            observed,
            run=None if self.redis.error else observed.run,
            redis_error=self.redis.error,
            artifacts_error=self.artifacts.error,
        )

    def capacity(self) -> MemoryCapacity:
        """Unlimited while Redis does not answer, when no run can start anyway."""
        if not self.redis.error:
            with self.redis.recording_outage():
                return MemoryCapacity(
                    redis_bytes=self.redis.server.maxmemory,
                    redis_policy=self.redis.server.maxmemory_policy,
                    machine_bytes=self.machine_bytes,
                    hosts_redis=self.settings.redis_on_this_machine
                    or self.redis.is_on_this_machine,
                )
        return MemoryCapacity()

    def active_runs(self) -> list[Record]:
        """The runs that hold resources, whichever command on this store owns them."""
        # Workers whose controller has been silent for longer than the lease have exited.
        lease_start = now() - timedelta(seconds=self.settings.lease_seconds)
        return [
            record
            for record in self.store.unsettled()
            if record.state in ACTIVE
            and (record.command == self.command or record.updated_at > lease_start)
        ]

    def _read_run(self, record: Record, observed: Observed) -> None:
        control = RunControl(self.redis.client, record.id)
        if (run := control.state()) is None:
            return
        observed.reports = control.reports_after(record.reports_cursor)
        if any(isinstance(report, FinalScoreReport) for _, report in observed.reports):
            observed.curves = self.store.points(record.id, None, MAX_COUNT).items
        if run.server != self.redis.server.run_id:
            observed.is_run_stale = True
            return
        observed.run, observed.listening_seconds = run, self.redis.listening_seconds
        observed.capacity = self.capacity()
        if not record.is_past_probe:
            observed.active_runs = self.active_runs()
        if any(heartbeat.activity == "redis_full" for heartbeat in run.heartbeats.values()):
            observed.replay_bytes = control.replay_bytes()
