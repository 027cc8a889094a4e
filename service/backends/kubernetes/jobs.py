"""Makes and deletes the installation's Jobs and Pods, and keeps the view of them current."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes import diagnosis, manifests
from replayforge.service.backends.kubernetes.cluster import Cluster, ClusterError, Object
from replayforge.service.backends.kubernetes.groups import Group, Groups
from replayforge.service.backends.kubernetes.pod_deleter import PodDeleter
from replayforge.service.backends.kubernetes.watch import Watch
from replayforge.service.lifecycle.records import Notice, NoticeKind, Record

_WATCH_SECONDS = 5  # short, since renewing a watch is what shows that the API still answers
_EVENTS_WATCH_SECONDS = 300  # long, since the API server has no cache of events
_CREATE_PAUSE_SECONDS = 0.4
_OUTAGE_PAUSE_SECONDS = 5.0
_PERMANENT_ERRORS = (400, 404, 422)  # HTTP statuses that no retry will change


class Jobs:
    """No method raises a `ClusterError`: runs go on while the Kubernetes API is down."""

    def __init__(self, cluster: Cluster, template: str, grace_seconds: float) -> None:
        self._cluster, self._template, self._grace_seconds = cluster, template, grace_seconds
        ours = f"{manifests.TEMPLATE_LABEL}={template}"
        of_jobs = f"{ours},{manifests.JOB_LABEL}"
        self._jobs = Watch(cluster, "jobs", _WATCH_SECONDS, label_selector=ours)
        self._pods = Watch(cluster, "pods", _WATCH_SECONDS, label_selector=of_jobs)
        self._events = Watch(
            cluster, "events", _EVENTS_WATCH_SECONDS, field_selector="type=Warning"
        )
        self._deleter = PodDeleter(cluster)
        self._warnings: dict[str, str] = {}
        self._pending: dict[WorkerId, Record] = {}  # by the first worker of a Job to create
        self._create_at = self._retry_at = 0.0
        self.groups = Groups()
        self.outage: str | None = None

    def request(self, record: Record, workers: Sequence[WorkerId]) -> None:
        self.groups.add(workers[0], len(workers)).pending = diagnosis.starting(workers[0].name)
        self._pending[workers[0]], self._create_at = record, 0.0

    def refresh(self) -> None:
        """Applies what the watches have seen, and creates the Jobs that were requested."""
        if time.monotonic() < self._retry_at:
            return
        self.outage = None
        with self._recording_outage():
            self._deleter.collect()
            for change in self._jobs.changes():
                self.groups.update_job(*change)
            for change in self._pods.changes():
                self.groups.update_pod(*change)
            if self._pending and time.monotonic() >= self._create_at:
                self._create_pending()

    def warnings(self) -> dict[str, str]:
        """The latest Warning event of each object, by its uid. Watched only while in demand."""
        with self._recording_outage():
            changes = self._events.changes()
            for event, is_gone in sorted(changes, key=lambda x: x.item.get("lastTimestamp") or ""):
                uid, message = event["involvedObject"].get("uid"), event.get("message", "")
                if not is_gone:
                    self._warnings[uid] = message
                elif self._warnings.get(uid) == message:
                    del self._warnings[uid]
        return self._warnings

    def stop(self, worker: WorkerId, force: bool) -> None:
        """An actor stops alone, and replicas together. Unless forced, they get time to save."""
        group = self.groups.of(worker)
        indexes = [group.index(worker)] if worker.role == Role.ACTOR else range(group.size)
        group.dismissed.update(indexes)
        if self.outage:
            return
        with self._recording_outage():
            if len(group.dismissed) == group.size:
                self._delete_job(group)
            for index in indexes:
                self._delete_pod(group.pods.get(index), force)

    def prune(self, experiment_id: str, alive: Container[WorkerId]) -> None:
        """Deletes the run's Jobs that have no live worker, and the Pods of actors that are over."""
        if self.outage:
            return
        with self._recording_outage():
            for group in self.groups.of_experiment(experiment_id):
                over = [index for index in range(group.size) if group.worker(index) not in alive]
                if len(over) == group.size:
                    self._delete_job(group)
                elif group.first.role != Role.ACTOR:
                    continue  # deleting one replica's Pod would fail the Job of the others
                for index in over:
                    self._delete_pod(group.pods.get(index), force=False)

    def stop_watching(self) -> None:
        """The next `refresh` lists, and watches again."""
        for watch in (self._jobs, self._pods, self._events):
            watch.reset()

    def _delete_job(self, group: Group) -> None:
        if group.job:
            self._cluster.delete_job(group.job["metadata"]["name"])
        group.job = group.pending = None
        self._pending.pop(group.first, None)
        self.groups.drop_if_empty(group)

    def _delete_pod(self, pod: Object | None, force: bool) -> None:
        """A Pod in its final phase holds no resources, and is left to go with its Job."""
        if pod is None or diagnosis.is_in_final_phase(pod):
            return
        grace = pod["metadata"].get("deletionGracePeriodSeconds")
        if grace is None or (grace and force):
            self._deleter.request(pod, force)

    def _create_pending(self) -> None:
        read_template = cache(self._cluster.pod_template)
        for first, record in list(self._pending.items()):
            group = self.groups.of(first)
            try:
                self._create(group, record, read_template)
                del self._pending[first]
                group.pending = None
            except ClusterError as error:
                if not error.status:
                    raise
                is_permanent = error.status in _PERMANENT_ERRORS
                group.pending = Notice(
                    kind=NoticeKind.REFUSED if is_permanent else NoticeKind.STARTING,
                    reason=Reason.POD_REFUSED,
                    message=f"Kubernetes refuses the Job {manifests.job_name(first)}: {error}",
                )
        self._create_at = time.monotonic() + _CREATE_PAUSE_SECONDS

    def _create(self, group: Group, record: Record, read_template: Callable[[str], Object]) -> None:
        workers = [group.worker(index) for index in range(group.size)]
        if group.job is None:  # otherwise an earlier try created the Job
            profile = manifests.placement(record, group.first.role).profile
            owner = read_template(self._template)
            template = read_template(f"{self._template}-{profile}") if profile else owner
            job = manifests.job(record, workers, template, owner, self._grace_seconds)
            group.job = self._cluster.create_job(job)  # known at once, however far the watch lags
            self._jobs.add(group.job)
        if manifests.are_replicas(workers):
            self._cluster.create_service(manifests.service(group.job))

    @contextmanager
    def _recording_outage(self) -> Iterator[None]:
        """An outage ends with new listings, since the watches may have missed anything."""
        try:
            yield
        except ClusterError as error:
            self.outage, self._retry_at = str(error), time.monotonic() + _OUTAGE_PAUSE_SECONDS
            self.stop_watching()
