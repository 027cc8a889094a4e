"""Deletes Pods in the background, so that stopping 1,000 actors holds up no other run."""

from concurrent.futures import Future, ThreadPoolExecutor

from replayforge.service.backends.kubernetes.cluster import Cluster, ClusterError, Object
from replayforge.service.backends.kubernetes.groups import mark_deleted

_PARALLEL_REQUESTS = 8


class PodDeleter:
    """A Pod counts as deleted only once the API has agreed. The caller repeats a failed request."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._threads = ThreadPoolExecutor(_PARALLEL_REQUESTS, "pod-deleter")
        self._requests: dict[tuple[str, bool], tuple[Object, Future[bool]]] = {}  # by uid and force
        self._error: ClusterError | None = None

    def request(self, pod: Object, force: bool) -> None:
        if (key := (pod["metadata"]["uid"], force)) not in self._requests:
            name = pod["metadata"]["name"]
            self._requests[key] = pod, self._threads.submit(self._delete, name, force)

    def collect(self) -> None:
        """Marks the Pods that were deleted since the last call. Raises if a request has failed."""
        for (uid, force), (pod, is_deleted) in list(self._requests.items()):
            if is_deleted.done():
                del self._requests[uid, force]
                if is_deleted.result() and pod["metadata"].get("deletionGracePeriodSeconds") != 0:
                    mark_deleted(pod, grace_seconds=0 if force else 1)  # until the watch shows it
        if error := self._error:
            self._error = None
            raise error

    def _delete(self, name: str, force: bool) -> bool:
        if self._error:  # each of the queued requests would wait for its own timeout
            return False
        try:
            self._cluster.delete_pod(name, force)
        except ClusterError as error:
            self._error = error
            return False
        return True
