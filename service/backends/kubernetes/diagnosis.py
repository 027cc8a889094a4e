"""What a Job and its Pods say about one worker."""

from collections.abc import Mapping

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.backends.kubernetes.cluster import Object
from replayforge.service.backends.kubernetes.groups import Group
from replayforge.service.backends.kubernetes.manifests import CONTAINER
from replayforge.service.lifecycle.records import Notice, NoticeKind

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError"}
_PERMANENT_PULL_FAILURES = {"InvalidImageName", "ErrImageNeverPull"}
_ROUTINE_WAITS = {None, "ContainerCreating", "PodInitializing"}
_REJECTED = "Pod was rejected"  # how a kubelet begins its message for a Pod that it never ran
_SIGKILL_EXIT, _SIGTERM_EXIT = 137, 143


def diagnose(worker: WorkerId, group: Group, warnings: Mapping[str, str]) -> WorkerObservation:
    """`warnings` holds the latest Warning event of each object, by its uid."""
    if group.pending and group.index(worker) not in group.dismissed:
        return WorkerObservation(is_alive=True, notice=group.pending)
    pod = group.pod(worker)
    name = pod["metadata"]["name"] if pod else None
    lost_its_turn = bool(
        group.job and group.job["spec"].get("suspend") and pod and _is_deleted(pod)
    )
    termination = _termination(worker, pod, group.job, lost_its_turn)
    is_unwanted = _is_deleted(pod) if pod else not _awaits_pod(worker, group)
    if _has_ended(pod) if pod else is_unwanted:
        code = _state(pod, "terminated").get("exitCode") if pod else None
        return WorkerObservation(
            is_alive=False,
            pod=name,
            exit_description=_describe_exit(pod) if pod else "lost its Pod",
            was_asked_to_stop=is_unwanted or code == _SIGTERM_EXIT,
            notice=termination,
        )
    delay = None if is_unwanted else _waiting_notice(worker, group, warnings)
    return WorkerObservation(is_alive=True, pod=name, notice=termination or delay)


def has_output(pod: Object) -> bool:
    return bool(_state(pod, "running") or _state(pod, "terminated"))


def has_exited(pod: Object) -> bool:
    return bool(_state(pod, "terminated"))


def is_in_final_phase(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_starting(worker: WorkerId, group: Group) -> bool:
    pod = group.pod(worker)
    return bool(group.job) and not (pod and has_output(pod))


def _awaits_pod(worker: WorkerId, group: Group) -> bool:
    """A Pod that has not been seen may be on its way, unless its Job rules that out."""
    index = group.index(worker)
    if group.job is None or _is_over(group.job):
        return False
    return index not in group.ended and index not in group.dismissed


def _termination(
    worker: WorkerId, pod: Object | None, job: Object | None, lost_its_turn: bool
) -> Notice | None:
    def evicted(cause: str) -> Notice:
        return Notice(
            kind=NoticeKind.PREEMPTED,
            reason=Reason.EVICTED,
            message=f"{worker.name} was evicted: {cause}",
        )

    if lost_its_turn:
        return evicted("its Job was suspended")
    if pod is None:
        failure = _condition(job, "FailureTarget") or _condition(job, "Failed") if job else {}
        is_evicted = failure.get("reason") == "PodFailurePolicy"
        return evicted("the cluster took its Pod away") if is_evicted else None
    status = pod.get("status", {})
    # An eviction that was called off leaves its condition on a Pod that goes on.
    if (disruption := _condition(pod, "DisruptionTarget")) and (
        _is_deleted(pod) or _has_ended(pod)
    ):
        return evicted(_format_status(disruption))
    if _state(pod, "terminated").get("reason") == "OOMKilled":
        container = next(c for c in pod["spec"]["containers"] if c["name"] == CONTAINER)
        section = "learner" if worker.role == Role.LEARNER else "actors"
        message = (
            f"{worker.name} was OOMKilled, with a limit of "
            f"{container['resources']['limits']['memory']}; raise {section}.memory"
        )
        return Notice(kind=NoticeKind.KILLED, reason=Reason.OOM_KILLED, message=message)
    if not status.get("reason"):
        return None
    message = status.get("message", "")
    if status["reason"] == "Evicted" and not message.startswith(_REJECTED):
        # The Pod passed a limit of its own, so a new attempt would be evicted too.
        return evicted(message).model_copy(update={"kind": NoticeKind.KILLED})
    return evicted(_format_status(status))  # the node turned the Pod down, or is shutting down


def _waiting_notice(worker: WorkerId, group: Group, warnings: Mapping[str, str]) -> Notice | None:
    """Replicas wait for each other, so what keeps one from starting holds them all."""
    if group.job is None:
        return None
    is_learner = worker.role == Role.LEARNER
    indexes = range(group.job["spec"]["completions"]) if is_learner else [group.index(worker)]
    pods = [group.pods[index] for index in indexes if index in group.pods]
    waiting = [pod for pod in pods if not has_output(pod)]
    is_short_of_pods = len(pods) < len(indexes)
    if not (waiting or is_short_of_pods) or _is_over(group.job):
        return None
    name = worker.role if is_learner else worker.name
    if group.job["spec"].get("suspend") or any(p["spec"].get("schedulingGates") for p in waiting):
        message = f"{name} waits for the cluster's queue to admit its Job."
        return Notice(kind=NoticeKind.QUEUED, reason=Reason.WAITING_FOR_ADMISSION, message=message)
    for pod in waiting:
        if notice := _start_problem(name, pod):
            return notice
    if is_short_of_pods and (warning := warnings.get(group.job["metadata"]["uid"])):
        return Notice(
            kind=NoticeKind.STARTING,
            reason=Reason.POD_REFUSED,
            message=f"{name} gets no Pod: {warning}",
        )
    warning = next(filter(None, (warnings.get(pod["metadata"]["uid"]) for pod in waiting)), None)
    return starting(name, warning)


def starting(name: str, warning: str | None = None) -> Notice:
    message = f"{name} waits for its Pod to start" + (f": {warning}" if warning else ".")
    return Notice(kind=NoticeKind.STARTING, reason=Reason.POD_STARTING, message=message)


def _start_problem(name: str, pod: Object) -> Notice | None:
    if (unplaced := _condition(pod, "PodScheduled", "False")).get("reason") == "Unschedulable":
        message = f"No node takes {name}: {_format_status(unplaced)}"
        return Notice(kind=NoticeKind.UNSCHEDULABLE, reason=Reason.UNSCHEDULABLE, message=message)
    waiting = _state(pod, "waiting")
    if (cause := waiting.get("reason")) in _ROUTINE_WAITS:
        return None
    return Notice(
        kind=NoticeKind.REFUSED if cause in _PERMANENT_PULL_FAILURES else NoticeKind.STARTING,
        reason=Reason.IMAGE_PULL_FAILED
        if cause in _PULL_FAILURES | _PERMANENT_PULL_FAILURES
        else Reason.POD_REFUSED,
        message=f"{name} cannot start: {_format_status(waiting)}",
    )


def _describe_exit(pod: Object) -> str:
    if not (ended := _state(pod, "terminated")):
        return "lost its Pod"
    cause = f" ({_format_status(ended)})" if ended.get("message") else ""
    return f"exited with code {ended['exitCode']}{cause}"


def _has_ended(pod: Object) -> bool:
    """A Pod that is deleted without grace is not waited for, since its node may be dead."""
    return (
        is_in_final_phase(pod)
        or (has_exited(pod) and not _may_be_evicted(pod))
        or pod["metadata"].get("deletionGracePeriodSeconds") == 0
    )


def _may_be_evicted(pod: Object) -> bool:
    """A kubelet reports an eviction only with the Pod's final phase, which a sidecar delays."""
    has_sidecar = any("running" in s["state"] for s in pod["status"]["containerStatuses"])
    return _state(pod, "terminated")["exitCode"] == _SIGKILL_EXIT and not has_sidecar


def _is_deleted(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _is_over(job: Object) -> bool:
    final_conditions = ("FailureTarget", "Failed", "SuccessCriteriaMet", "Complete")
    return any(_condition(job, kind) for kind in final_conditions)


def _state(pod: Object, kind: str) -> Object:
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return next((s["state"].get(kind, {}) for s in statuses if s["name"] == CONTAINER), {})


def _condition(thing: Object, kind: str, status: str = "True") -> Object:
    conditions = thing.get("status", {}).get("conditions", [])
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), {})


def _format_status(state: Object) -> str:
    return ": ".join(state[key].strip() for key in ("reason", "message") if state.get(key))
