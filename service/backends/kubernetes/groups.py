"""What the controller knows of its Jobs and their Pods, found by worker."""

from collections import defaultdict
from dataclasses import dataclass, field

from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes import manifests
from replayforge.service.backends.kubernetes.cluster import Object
from replayforge.service.lifecycle.records import Notice


@dataclass
class Group:
    """A Job and its Pods, which can outlast it. A Pod that is gone stays as it was last seen."""

    first: WorkerId  # has completion index 0, and the others follow by rank
    job: Object | None = None
    pods: dict[int, Object] = field(default_factory=dict)  # by completion index
    size: int = 0
    pending: Notice | None = None  # why the Job has yet to be created
    existing: set[str] = field(default_factory=set)  # the uids of the Pods that are not gone
    ended: set[int] = field(default_factory=set)  # indexes for which the Job makes no more Pods
    dismissed: set[int] = field(default_factory=set)  # indexes that were told to stop

    def index(self, worker: WorkerId) -> int:
        return worker.rank - self.first.rank

    def worker(self, index: int) -> WorkerId:
        return self.first._replace(rank=self.first.rank + index)

    def pod(self, worker: WorkerId) -> Object | None:
        return self.pods.get(self.index(worker))


class Groups:
    def __init__(self) -> None:
        self._by_worker: dict[WorkerId, Group] = {}
        self._by_experiment: defaultdict[str, dict[WorkerId, Group]] = defaultdict(dict)

    def of(self, worker: WorkerId) -> Group:
        """An empty group, if the worker has neither Job nor Pod."""
        return self._by_worker.get(worker) or Group(worker)

    def of_experiment(self, experiment_id: str) -> list[Group]:
        return list(self._by_experiment.get(experiment_id, {}).values())

    def add(self, first: WorkerId, size: int) -> Group:
        """The group of the Job that begins at `first`, with at least `size` workers."""
        groups = self._by_experiment[first.experiment_id]
        group = groups[first] = groups.get(first) or Group(first)
        self._by_worker |= {group.worker(index): group for index in range(group.size, size)}
        group.size = max(group.size, size)
        return group

    def update_job(self, job: Object, is_gone: bool) -> None:
        if (first := manifests.first_worker(job["metadata"]["name"])) is None:
            return
        group, status = self.add(first, job["spec"]["completions"]), job.get("status", {})
        group.job = None if is_gone else job
        group.ended = _indexes(status.get("completedIndexes"), status.get("failedIndexes"))
        self.drop_if_empty(group)

    def update_pod(self, pod: Object, is_gone: bool) -> None:
        metadata = pod["metadata"]
        if (first := manifests.first_worker(metadata["labels"][manifests.JOB_LABEL])) is None:
            return
        index = int(metadata["annotations"][manifests.INDEX_ANNOTATION])
        group = self.add(first, index + 1)
        if is_gone:
            mark_deleted(pod, grace_seconds=0)
            group.existing.discard(metadata["uid"])
        else:
            group.existing.add(metadata["uid"])
        # A Job that a queue suspends and resumes makes a second Pod for an index.
        known = group.pods.get(index, pod)["metadata"]
        is_newer = not is_gone and metadata["creationTimestamp"] >= known["creationTimestamp"]
        if is_newer or metadata["uid"] == known["uid"]:
            group.pods[index] = pod
        self.drop_if_empty(group)

    def drop_if_empty(self, group: Group) -> None:
        if group.job or group.existing or group.pending:
            return
        for index in range(group.size):
            self._by_worker.pop(group.worker(index), None)
        groups = self._by_experiment[group.first.experiment_id]
        groups.pop(group.first, None)
        if not groups:
            del self._by_experiment[group.first.experiment_id]


def mark_deleted(pod: Object, grace_seconds: int) -> None:
    pod["metadata"] |= {"deletionTimestamp": "now", "deletionGracePeriodSeconds": grace_seconds}


def _indexes(*texts: str | None) -> set[int]:
    """Reads a Job's lists of indexes, such as `1,3-5`."""
    spans = [span.split("-") for text in texts if text for span in text.split(",")]
    return {index for span in spans for index in range(int(span[0]), int(span[-1]) + 1)}
