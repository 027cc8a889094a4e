"""A cached view of the installation's Jobs and Pods, through which Jobs are made and deleted."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from replayforge.api_schema.reasons import Reason
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes import diagnosis, manifests
from replayforge.service.backends.kubernetes.cluster import Cluster, ClusterError, Object
from replayforge.service.backends.kubernetes.diagnosis import Group
from replayforge.service.lifecycle.records import Notice, NoticeKind, Record

_SHORTEST_PAUSE_SECONDS = 0.4
_LONGEST_PAUSE_SECONDS = 5.0
_PAUSE_FACTOR = 10  # times a listing's duration, so a large fleet is listed less often
_PERMANENT_ERRORS = (400, 404, 422)  # HTTP statuses that no retry will change


@dataclass
class PendingJob:
    """A Job that has yet to be created."""

    record: Record
    workers: Sequence[WorkerId]
    notice: Notice


class Jobs:
    """No method raises a `ClusterError`: runs go on while the Kubernetes API is down."""

    def __init__(self, cluster: Cluster, template: str, grace_seconds: float) -> None:
        self._cluster, self._template, self._grace_seconds = cluster, template, grace_seconds
        self._groups: defaultdict[str, Group] = defaultdict(Group)
        self._list_at = 0.0
        self.pending: dict[str, PendingJob] = {}
        self.warnings: dict[str, str] = {}
        self.outage: str | None = None

    def group(self, name: str) -> Group:
        return self._groups.get(name) or Group()

    def request(self, record: Record, workers: Sequence[WorkerId]) -> None:
        notice = diagnosis.starting(workers[0].name)
        self.pending[manifests.job_name(workers[0])] = PendingJob(record, workers, notice)
        if not self.outage:
            self._list_at = 0.0

    def refresh(self) -> None:
        started = time.monotonic()
        if started < self._list_at:
            return
        try:
            self._list()
            self._create_pending()
        except ClusterError as error:
            self._record_outage(error)
            return
        now = time.monotonic()
        pause = min(_PAUSE_FACTOR * (now - started), _LONGEST_PAUSE_SECONDS)
        self.outage, self._list_at = None, now + max(pause, _SHORTEST_PAUSE_SECONDS)

    def remove(self, name: str, force: bool = False) -> bool:
        """Deletes a Job; False during an outage. Unless forced, workers get time to checkpoint."""
        self.pending.pop(name, None)
        if self.outage:
            return False
        group = self.group(name)
        try:
            if group.job:
                self._cluster.delete_job(name)
                group.job = None
            for metadata in (pod["metadata"] for pod in group.pods.values()):
                grace = metadata.get("deletionGracePeriodSeconds")
                if grace is None or (grace and force):
                    self._cluster.delete_pod(metadata["name"], force)
                    metadata["deletionTimestamp"] = "now"  # a stand-in until the next listing
                    metadata["deletionGracePeriodSeconds"] = 0 if force else 1
        except ClusterError as error:
            self._record_outage(error)
        return not self.outage

    def _list(self) -> None:
        selector = f"{manifests.TEMPLATE_LABEL}={self._template}"
        groups: defaultdict[str, Group] = defaultdict(Group)
        for job in self._cluster.jobs(selector):
            groups[job["metadata"]["name"]].job = job
        pods = self._cluster.pods(f"{selector},{manifests.JOB_LABEL}")
        for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
            metadata = pod["metadata"]
            index = int(metadata["annotations"][manifests.INDEX_ANNOTATION])
            groups[metadata["labels"][manifests.JOB_LABEL]].pods[index] = pod
        is_starting = any(map(diagnosis.is_starting, groups.values()))
        events = self._cluster.warnings() if is_starting else []
        events.sort(key=lambda event: event.get("lastTimestamp") or "")
        self.warnings = {e["involvedObject"].get("uid"): e.get("message", "") for e in events}
        self._groups = groups

    def _create_pending(self) -> None:
        read_template = cache(self._cluster.pod_template)
        for name, pending in list(self.pending.items()):
            try:
                self._create(self._groups[name], pending, read_template)
                del self.pending[name]
            except ClusterError as error:
                if not error.status:
                    raise
                pending.notice = Notice(
                    kind=NoticeKind.REFUSED
                    if error.status in _PERMANENT_ERRORS
                    else NoticeKind.STARTING,
                    reason=Reason.POD_REFUSED,
                    message=f"Kubernetes refuses the Job {name}: {error}",
                )

    def _create(
        self, group: Group, pending: PendingJob, read_template: Callable[[str], Object]
    ) -> None:
        if group.job is None:  # otherwise an earlier try created the Job
            profile = manifests.placement(pending.record, pending.workers[0].role).profile
            owner = read_template(self._template)
            template = read_template(f"{self._template}-{profile}") if profile else owner
            job = manifests.job(
                pending.record, pending.workers, template, owner, self._grace_seconds
            )
            group.job = self._cluster.create_job(job)
        if len(pending.workers) > 1:
            self._cluster.create_service(manifests.service(group.job))

    def _record_outage(self, error: ClusterError) -> None:
        self.outage, self._list_at = str(error), time.monotonic() + _LONGEST_PAUSE_SECONDS
