"""What the backend says of each worker: why it has not started, or why it was ended."""

from collections.abc import Sequence

from replayforge.api_schema.status import State
from replayforge.protocol.messages import RunState
from replayforge.service.lifecycle.plan import Plan
from replayforge.service.lifecycle.records import Notice, WorkerRecord

_ROUTINE = "pod_starting"
_NO_EVENT = (_ROUTINE, "waiting_for_admission")


def absorb(plan: Plan) -> None:
    for worker in plan.record.workers:
        sighting = plan.observed.workers.get(worker.name)
        worker.pid = sighting.pid if sighting and sighting.is_alive else None
        if sighting:
            worker.pod = (sighting.pod or worker.pod) if sighting.is_alive else None
        has_ended = worker.notice and worker.notice.is_setback  # the Pod that said so may be gone
        if sighting and worker.state == "running" and not (has_ended or plan.record.ending):
            _take(plan, worker, sighting.notice)


def enforce_start_deadline(plan: Plan) -> None:
    limit = plan.limits.start_seconds
    for worker in plan.record.workers:
        if worker.state != "running" or (notice := worker.notice) is None:
            continue
        reason, message = notice.reason, notice.message
        if worker.delayed_since is not None and plan.observed.time - worker.delayed_since > limit:
            reason = "start_timed_out" if reason == _ROUTINE else reason
            message += f" (gave up after {limit:g} s; see REPLAYFORGE_START_SECONDS)"
        elif notice.kind != "refusal":
            continue
        plan.end(State.FAILED, reason, message, plan.limits.suspend_seconds)
        return


def most_telling(workers: Sequence[WorkerRecord], run: RunState) -> Notice | None:
    """What ended a worker stays on show until the next attempt is at work."""
    current = [w.notice for w in workers if w.notice and w.state in ("pending", "running")]
    past = [
        worker.setback
        for worker in workers
        if worker.setback and (heartbeat := run.heartbeats.get(worker.name))
        if heartbeat.activity == "starting"
    ]
    return min([*current, *past], key=lambda notice: notice.reason == _ROUTINE, default=None)


def _take(plan: Plan, worker: WorkerRecord, notice: Notice | None) -> None:
    now = plan.observed.time
    known = [other.notice.reason for other in plan.record.workers if other.notice]
    if notice and not notice.is_setback and notice.reason not in (*known, *_NO_EVENT):
        plan.note("warning", notice.reason, notice.message)
    if worker.is_held and notice is None:
        worker.launch_at = now  # its own deadlines count from here
    # A worker that has had a node can get one again, as when a spot machine is replaced.
    kinds = ("delay",) if worker.has_run else ("delay", "shortage")
    if not (notice and notice.kind in kinds):
        worker.delayed_since = None
    elif worker.delayed_since is None:
        worker.delayed_since = now
    worker.notice = notice
    worker.has_run |= notice is None
