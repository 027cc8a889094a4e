"""Decides when each Pod's log is copied, so that many actors need few threads and connections."""

from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes.cluster import Cluster, Object
from replayforge.service.backends.kubernetes.diagnosis import has_exited, has_output
from replayforge.service.backends.kubernetes.groups import Group
from replayforge.service.backends.kubernetes.pod_log import PodLog
from replayforge.service.backends.worker_files import WorkerFiles

FOLLOWED_ACTORS = 8  # of each run; the log of any other actor is copied once, when it exits
_MAX_LATE_COPIES = 64  # at a time


class LogCopies:
    def __init__(self, cluster: Cluster, files: WorkerFiles, limit_bytes: int) -> None:
        self._cluster, self._files, self._limit_bytes = cluster, files, limit_bytes
        self._logs: dict[WorkerId, PodLog] = {}
        self._late: set[WorkerId] = set()

    def follow(self, worker: WorkerId, group: Group) -> None:
        is_followed = worker.role != Role.ACTOR or worker.rank < FOLLOWED_ACTORS
        pod = group.pod(worker) if is_followed and worker not in self._logs else None
        if pod and has_output(pod):
            self._add(worker, pod).start()

    def finish(self, worker: WorkerId, group: Group) -> bool:
        """Saves the log of a worker that has ended. False until that is done."""
        pod = None if worker in self._logs else group.pod(worker)
        if pod and has_exited(pod) and pod["metadata"]["uid"] in group.existing:
            if len(self._late) >= _MAX_LATE_COPIES:
                return False
            self._late.add(worker)
            copy = self._add(worker, pod)
            copy.finish()  # before it starts, so that it reads the log only once
            copy.start()
        if (log := self._logs.get(worker)) and not log.finish():
            return False
        self._logs.pop(worker, None)
        self._late.discard(worker)
        return True

    def _add(self, worker: WorkerId, pod: Object) -> PodLog:
        name = pod["metadata"]["name"]
        self._logs[worker] = PodLog(self._cluster, name, worker, self._files, self._limit_bytes)
        return self._logs[worker]
