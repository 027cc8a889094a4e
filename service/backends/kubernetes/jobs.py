"""A recent view of the installation's Jobs and Pods, and the changes that are made to them."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes import diagnosis, manifests
from replayforge.service.backends.kubernetes.cluster import Cluster, ClusterError, Object
from replayforge.service.backends.kubernetes.diagnosis import Group
from replayforge.service.lifecycle.records import Notice, Record

_SHORTEST_PAUSE_SECONDS = 0.4
_LONGEST_PAUSE_SECONDS = 5.0
_PAUSE_PER_LOOK = 10  # so that a large fleet is listed less often
_HOPELESS = (400, 404, 422)


@dataclass
class Order:
    """A Job that has yet to be created."""

    record: Record
    workers: Sequence[WorkerId]
    notice: Notice


class Jobs:
    """No method raises for the cluster's sake: runs go on while its API is away."""

    def __init__(self, cluster: Cluster, template: str, grace_seconds: float) -> None:
        self._cluster, self._template, self._grace_seconds = cluster, template, grace_seconds
        self._groups: defaultdict[str, Group] = defaultdict(Group)
        self._look_at = 0.0
        self.orders: dict[str, Order] = {}
        self.warnings: dict[str, str] = {}
        self.outage: str | None = None

    def group(self, name: str) -> Group:
        return self._groups.get(name) or Group()

    def order(self, record: Record, workers: Sequence[WorkerId]) -> None:
        notice = diagnosis.starting(workers[0].name)
        self.orders[manifests.job_name(workers[0])] = Order(record, workers, notice)
        if not self.outage:
            self._look_at = 0.0

    def refresh(self) -> None:
        started = time.monotonic()
        if started < self._look_at:
            return
        try:
            self._look()
            self._fill_orders()
        except ClusterError as error:
            self._note_outage(error)
            return
        now = time.monotonic()
        pause = min(_PAUSE_PER_LOOK * (now - started), _LONGEST_PAUSE_SECONDS)
        self.outage, self._look_at = None, now + max(pause, _SHORTEST_PAUSE_SECONDS)

    def remove(self, name: str, force: bool = False) -> bool:
        """Whether the cluster has been told. Unless forced, workers get time to checkpoint."""
        self.orders.pop(name, None)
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
                    metadata["deletionTimestamp"] = "now"  # until the next look
                    metadata["deletionGracePeriodSeconds"] = 0 if force else 1
        except ClusterError as error:
            self._note_outage(error)
        return not self.outage

    def _look(self) -> None:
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

    def _fill_orders(self) -> None:
        read_template = cache(self._cluster.pod_template)
        for name, order in list(self.orders.items()):
            try:
                self._create(self._groups[name], order, read_template)
                del self.orders[name]
            except ClusterError as error:
                if not error.status:
                    raise
                order.notice = Notice(
                    kind="refusal" if error.status in _HOPELESS else "delay",
                    reason="pod_refused",
                    message=f"Kubernetes refuses the Job {name}: {error}",
                )

    def _create(self, group: Group, order: Order, read_template: Callable[[str], Object]) -> None:
        if group.job is None:  # else an earlier try got through
            profile = manifests.placement(order.record, order.workers[0].role).profile
            owner = read_template(self._template)
            template = read_template(f"{self._template}-{profile}") if profile else owner
            job = manifests.job(order.record, order.workers, template, owner, self._grace_seconds)
            group.job = self._cluster.create_job(job)
        if len(order.workers) > 1:
            self._cluster.create_service(manifests.service(group.job))

    def _note_outage(self, error: ClusterError) -> None:
        self.outage, self._look_at = str(error), time.monotonic() + _LONGEST_PAUSE_SECONDS
