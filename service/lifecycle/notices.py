"""Applies the backend's notices: why a worker has not started, or why it was ended."""

from collections import Counter
from collections.abc import Sequence

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role, State, WorkerState
from replayforge.protocol.messages import RunState
from replayforge.service.lifecycle.plan import Plan
from replayforge.service.lifecycle.records import Notice, NoticeKind, WorkerRecord

_NO_EVENT = (Reason.POD_STARTING, Reason.WAITING_FOR_ADMISSION)  # routine waits


def apply(plan: Plan) -> None:
    shown = Counter(worker.notice.reason for worker in plan.record.workers if worker.notice)
    for worker in plan.record.workers:
        observation = plan.observed.workers.get(worker.name)
        worker.pid = observation.pid if observation and observation.is_alive else None
        if observation:
            worker.pod = (observation.pod or worker.pod) if observation.is_alive else None
        # A termination notice is kept, since the Pod that gave it may be gone by now.
        is_final = worker.termination or plan.record.teardown
        if observation and worker.state == WorkerState.RUNNING and not is_final:
            _set_notice(plan, worker, observation.notice, shown)


def enforce_start_deadline(plan: Plan) -> None:
    limit = plan.limits.start_seconds
    for worker in plan.record.workers:
        is_surplus = worker.role == Role.ACTOR and worker.rank >= plan.record.spec.actors.count
        if worker.state != WorkerState.RUNNING or (notice := worker.notice) is None or is_surplus:
            continue
        reason, message = notice.reason, notice.message
        if worker.delayed_since is not None and plan.observed.time - worker.delayed_since > limit:
            reason = Reason.START_TIMED_OUT if reason == Reason.POD_STARTING else reason
            message += f" (gave up after {limit:g} s; see REPLAYFORGE_START_SECONDS)"
        elif notice.kind != NoticeKind.REFUSED:
            continue
        plan.begin_teardown(State.FAILED, reason, message, plan.limits.suspend_seconds)
        return


def most_relevant(workers: Sequence[WorkerRecord], run: RunState) -> Notice | None:
    """The notice to show as the run's reason. A termination shows until the next attempt works."""
    unfinished = (WorkerState.PENDING, WorkerState.RUNNING)
    current = [w.notice for w in workers if w.notice and w.state in unfinished]
    past = [
        worker.last_termination
        for worker in workers
        if worker.last_termination and (heartbeat := run.heartbeats.get(worker.name))
        if heartbeat.activity == "starting"
    ]
    return min(
        [*current, *past], key=lambda notice: notice.reason == Reason.POD_STARTING, default=None
    )


def _set_notice(
    plan: Plan, worker: WorkerRecord, notice: Notice | None, shown: Counter[Reason]
) -> None:
    """`shown` counts the workers with each reason. Only the first to have one gets an event."""
    now = plan.observed.time
    if notice:
        if not (notice.is_termination or notice.reason in _NO_EVENT or shown[notice.reason]):
            plan.add_event("warning", notice.reason, notice.message)
        shown[notice.reason] += 1
    if worker.notice:
        shown[worker.notice.reason] -= 1
    if worker.is_held_by_backend and notice is None:
        worker.launch_at = now  # the worker's deadlines count from its real start
    # A worker that has run before waits for a node with no deadline: spot machines come back.
    kinds = (
        (NoticeKind.STARTING,)
        if worker.has_run
        else (NoticeKind.STARTING, NoticeKind.UNSCHEDULABLE)
    )
    if not (notice and notice.kind in kinds):
        worker.delayed_since = None
    elif worker.delayed_since is None:
        worker.delayed_since = now
    worker.notice = notice
    worker.has_run |= notice is None
