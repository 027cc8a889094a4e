"""The one function that changes an experiment's state and reason."""

from datetime import UTC, datetime

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role, State, WorkerState
from replayforge.protocol.control import START_OF_REPORTS
from replayforge.service.lifecycle import notices, reports, supervision
from replayforge.service.lifecycle.plan import (
    SHORT_GRACE_SECONDS,
    CloseRun,
    Erase,
    Limits,
    Observed,
    OpenRun,
    Plan,
    RenewLease,
    ResetRun,
    Stop,
    TrimReports,
)
from replayforge.service.lifecycle.records import (
    ACTIVE,
    ENDED,
    UNDER_WAY,
    Record,
    RequestedAction,
    Teardown,
    WorkerRecord,
)
from replayforge.service.scheduler.admission import Admission, Verdict

_LEARNER_GRACE_SHARE = 0.9  # of `suspend_seconds`, kept for the learner's last checkpoint
_CANCELLED = (State.CANCELLED, Reason.CANCELLED, "Cancelled on request.")
_OUTCOMES = {
    RequestedAction.CANCEL: _CANCELLED,
    RequestedAction.DELETE: _CANCELLED,
    RequestedAction.SUSPEND: (State.SUSPENDED, Reason.SUSPENDED, "Suspended on request."),
    RequestedAction.RESUME: (
        State.QUEUED,
        Reason.RESUMED,
        "Waits to start again from its last checkpoint.",
    ),
}
_RESUMABLE_REASONS = (Reason.SUSPENDED, Reason.RESUMED, Reason.CONTROLLER_STOPPED)


def transition(record: Record, observed: Observed, limits: Limits) -> Plan:
    """Returns the next record and the actions to take. Pure: `record` itself is not changed."""
    plan = Plan(record.editable_copy(), observed, limits)
    if observed.controller_error:
        _record_controller_error(plan, observed.controller_error)
    elif record.state in ACTIVE:
        _advance_active_run(plan)
    elif record.requested_action == RequestedAction.RESUME:
        _requeue(plan)
    elif record.requested_action:
        _apply_request(plan)
    elif record.state == State.QUEUED and observed.admission:
        _apply_admission(plan, observed.admission)
    if plan.record.state not in UNDER_WAY:
        plan.record.command = None
    return plan


def _outcome(record: Record, action: RequestedAction) -> tuple[State, Reason, str]:
    if record.why_pruned:
        return State.CANCELLED, Reason.PRUNED, record.why_pruned
    return _OUTCOMES[action]


def _record_controller_error(plan: Plan, error: str) -> None:
    """A queued run fails at once. An active run is torn down from the next transition on."""
    plan.record.controller_error = error
    if plan.record.state == State.QUEUED:
        plan.set_state(State.FAILED, Reason.CONTROLLER_ERROR, error)


def _requeue(plan: Plan) -> None:
    """Puts a resumed run that has no workers at the back of the queue."""
    record = plan.record
    record.requested_action, record.why_pruned, record.redis_losses = None, None, 0
    record.queued_at = datetime.fromtimestamp(plan.observed.time, UTC)
    plan.set_state(State.QUEUED, Reason.RESUMED, "Waits to start again.")


def _apply_request(plan: Plan) -> None:
    """Carries out the requested action, if any, of a run that has no workers."""
    record, action = plan.record, plan.record.requested_action
    if action == RequestedAction.DELETE:
        plan.actions.append(Erase())
    elif action:
        state, reason, message = _outcome(record, action)
        may_change = record.state not in ENDED or action == RequestedAction.RESUME
        if may_change and record.state != state:
            plan.enter(state, reason, message)
        record.requested_action = None


def _apply_admission(plan: Plan, admission: Admission) -> None:
    if admission.verdict == Verdict.REFUSE:
        plan.enter(State.FAILED, admission.reason, admission.message)
    elif admission.verdict == Verdict.WAIT:
        plan.set_reason(admission.reason, admission.message)
    elif plan.observed.redis_error:
        _wait_for_redis(plan)
    elif plan.observed.artifacts_error:
        plan.set_reason(Reason.ARTIFACTS_UNAVAILABLE, plan.observed.artifacts_error)
    else:
        _start(plan, admission)


def _start(plan: Plan, admission: Admission) -> None:
    record, capacity = plan.record, plan.observed.capacity
    if capacity.redis_evicts:
        message = (
            f"Redis has maxmemory-policy {capacity.redis_policy}. When it is full it can evict "
            "this run's lease, and the workers then restart. Set it to noeviction."
        )
        plan.add_event("warning", Reason.REDIS_EVICTS, message)
    record.gpus, record.reports_cursor = list(admission.gpus), START_OF_REPORTS
    record.replicas = admission.replicas or record.spec.learner.replicas
    record.device = record.why_no_gpu = None
    if admission.why_no_gpu:
        reports.fall_back_on_cpu(plan, admission.why_no_gpu)
    record.is_probed, record.controller_error, record.blocked_since = False, None, None
    record.clear_final_scores()
    record.workers, record.retired_restarts = [WorkerRecord(role=Role.PROBE, rank=0)], 0
    plan.enter(State.STARTING, *supervision.PROBING)
    plan.preparations.append(ResetRun())
    plan.actions.append(OpenRun())
    supervision.launch(plan, record.workers)


def _advance_active_run(plan: Plan) -> None:
    record, observed = plan.record, plan.observed
    if observed.run:
        plan.preparations.append(RenewLease())
    elif (observed.is_run_stale or record.controller_error) and not observed.redis_error:
        plan.preparations.append(CloseRun())
    reports.apply(plan)
    notices.apply(plan)
    if record.teardown is None:
        _supervise_or_stop(plan)
    if record.teardown:
        _tear_down(plan, record.teardown)
    if observed.run and observed.reports:
        plan.actions.append(TrimReports())


def _supervise_or_stop(plan: Plan) -> None:
    record, observed, grace = plan.record, plan.observed, plan.limits.suspend_seconds
    if record.requested_action:
        plan.begin_teardown(*_outcome(record, record.requested_action), grace)
    elif record.controller_error:
        plan.begin_teardown(State.FAILED, Reason.CONTROLLER_ERROR, record.controller_error)
    elif observed.is_shutting_down:
        message = "The controller stopped. The next `replayforge serve` resumes this run."
        plan.begin_teardown(State.QUEUED, Reason.CONTROLLER_STOPPED, message, grace)
    elif observed.redis_error:
        _wait_for_redis(plan)
    elif observed.run is None:
        record.redis_losses += 1
        state = State.FAILED if record.redis_losses > plan.limits.max_restarts else State.QUEUED
        message = "Redis was restarted or emptied, and has lost the run."
        plan.begin_teardown(state, Reason.REDIS_EMPTIED, message)
    else:
        supervision.supervise(plan, observed.run)


def _tear_down(plan: Plan, teardown: Teardown) -> None:
    """Stops the workers, then deletes the Redis keys, and only then enters the final state."""
    record, observed = plan.record, plan.observed
    if record.requested_action in (RequestedAction.CANCEL, RequestedAction.DELETE):
        teardown.kill_at = min(teardown.kill_at, observed.time + SHORT_GRACE_SECONDS)
    _stop_workers(plan, teardown)
    if any(map(plan.is_alive, record.workers)):
        return
    if observed.run:
        plan.actions.append(CloseRun())
        return
    record.teardown, record.gpus = None, []
    if record.requested_action and teardown.state not in ENDED:  # the latest request wins
        plan.enter(*_outcome(record, record.requested_action))
    else:
        plan.enter(teardown.state, teardown.reason, teardown.message)
    _apply_request(plan)


def _stop_workers(plan: Plan, teardown: Teardown) -> None:
    record, observed = plan.record, plan.observed
    is_overdue = observed.time >= teardown.kill_at
    finished = observed.run.finished if observed.run else set()
    # Learners stop after the actors if time allows, so that the checkpoint has the last steps.
    stop_learners_at = teardown.kill_at - _LEARNER_GRACE_SHARE * plan.limits.suspend_seconds
    learners_wait = observed.time < stop_learners_at and any(
        plan.is_alive(worker) for worker in record.workers if worker.role == Role.ACTOR
    )
    for worker in record.workers:
        is_done = worker.name in finished
        if plan.is_alive(worker):
            if worker.role == Role.LEARNER and learners_wait:
                continue
            is_exiting = is_done or worker.failure
            if is_overdue or not is_exiting:
                plan.actions.append(Stop(record.worker_id(worker), force=is_overdue))
        elif worker.state in (WorkerState.PENDING, WorkerState.RUNNING):
            unfinished = WorkerState.FAILED if worker.failure else WorkerState.STOPPED
            worker.state = WorkerState.SUCCEEDED if is_done else unfinished
            _warn_if_checkpoint_missed(plan, worker, teardown)


def _warn_if_checkpoint_missed(plan: Plan, worker: WorkerRecord, teardown: Teardown) -> None:
    is_chief = (worker.role, worker.rank) == (Role.LEARNER, 0)
    has_saved = worker.state == WorkerState.SUCCEEDED or worker.exit_message
    run = plan.observed.run
    has_trained = plan.record.progress.updates and (run is None or run.policy_version)
    if is_chief and teardown.reason in _RESUMABLE_REASONS and has_trained and not has_saved:
        cause = (
            worker.failure.message if worker.failure else f"{worker.name} exited before it saved"
        )
        message = f"The run may go on from an earlier checkpoint: {cause}"
        plan.add_event("warning", Reason.CHECKPOINT_MISSED, message)


def _wait_for_redis(plan: Plan) -> None:
    message = f"Waits for Redis: {plan.observed.redis_error}"
    if plan.record.reason != Reason.REDIS_UNAVAILABLE:
        plan.add_event("warning", Reason.REDIS_UNAVAILABLE, message)
    plan.set_reason(Reason.REDIS_UNAVAILABLE, message)
