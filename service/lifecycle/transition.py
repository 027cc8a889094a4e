"""An experiment's life, as a pure function of its record and what was observed."""

from replayforge.api_schema.status import Role, State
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
    Stop,
)
from replayforge.service.lifecycle.records import (
    ACTIVE,
    ENDED,
    Ending,
    Record,
    RequestedAction,
    WorkerRecord,
)

_LEARNERS_SHARE = 0.9  # of the time that a suspend may take
_CANCELLED = (State.CANCELLED, "cancelled", "Cancelled on request.")
_SUSPENDED = (State.SUSPENDED, "suspended", "Suspended on request.")
_RESUMED = (State.QUEUED, "resumed", "Waits to start again from its last checkpoint.")
_GOALS = {
    RequestedAction.CANCEL: _CANCELLED,
    RequestedAction.DELETE: _CANCELLED,
    RequestedAction.SUSPEND: _SUSPENDED,
    RequestedAction.RESTART: _RESUMED,
}


def decide(record: Record, observed: Observed, limits: Limits) -> Plan:
    plan = Plan(record.model_copy(deep=True), observed, limits)
    if record.state in ACTIVE:
        _decide_active(plan)
    elif record.wish:
        _grant_wish(plan)
    elif record.state == State.QUEUED:
        _admit(plan)
    if plan.record.state not in (State.QUEUED, *ACTIVE):
        plan.record.owner = None
    return plan


def _grant_wish(plan: Plan) -> None:
    """With no workers to stop, it takes effect at once."""
    record = plan.record
    if record.wish == RequestedAction.DELETE:
        plan.actions.append(Erase())
        return
    if record.wish:
        state, reason, message = _GOALS[record.wish]
        if record.state != state and (
            record.state not in ENDED or record.wish == RequestedAction.RESTART
        ):
            plan.enter(state, reason, message)
    record.wish = None


def _admit(plan: Plan) -> None:
    record, admission = plan.record, plan.observed.admission
    if admission is None:
        return
    if admission.verdict == "refuse":
        plan.enter(State.FAILED, admission.reason, admission.message)
    elif admission.verdict == "wait":
        plan.explain(admission.reason, admission.message)
    elif plan.observed.redis_error:
        _explain_redis_error(plan)
    else:
        if plan.observed.room.evicts:
            message = (
                f"Redis has maxmemory-policy {plan.observed.room.redis_policy}. When it is full it "
                "can evict this run's lease, and the workers then restart. Set it to noeviction."
            )
            plan.note("warning", "redis_evicts", message)
        record.gpus, record.reports_cursor = list(admission.gpus), START_OF_REPORTS
        record.replicas = admission.replicas or record.spec.learner.replicas
        record.device = record.why_no_gpu = None
        if admission.why_no_gpu:
            reports.fall_back_on_cpu(plan, admission.why_no_gpu)
        record.is_probed, record.fault, record.hindered_since = False, None, None
        record.progress.final_return = record.progress.final_success_rate = None
        record.workers = [WorkerRecord(role=Role.PROBE, rank=0)]
        plan.enter(State.STARTING, *supervision.PROBING)
        plan.actions.append(OpenRun())
        supervision.launch(plan, record.workers)


def _decide_active(plan: Plan) -> None:
    record = plan.record
    reports.absorb(plan)
    notices.absorb(plan)
    if record.ending is None:
        _continue_or_end(plan)
    if record.ending:
        _wind_down(plan, record.ending)


def _continue_or_end(plan: Plan) -> None:
    record, observed = plan.record, plan.observed
    if record.wish:
        plan.end(*_GOALS[record.wish], plan.limits.suspend_seconds)
    elif record.fault:
        plan.end(State.FAILED, "controller_error", record.fault)
    elif observed.is_shutting_down:
        message = "Its controller stopped. The next `replayforge serve` resumes it."
        plan.end(State.QUEUED, "controller_stopped", message, plan.limits.suspend_seconds)
    elif observed.redis_error:
        _explain_redis_error(plan)
    elif observed.run is None:
        record.redis_losses += 1
        state = State.FAILED if record.redis_losses > plan.limits.max_restarts else State.QUEUED
        plan.end(state, "redis_emptied", "Redis was restarted or emptied, and has lost the run.")
    else:
        supervision.supervise(plan, observed.run)


def _wind_down(plan: Plan, ending: Ending) -> None:
    """Workers go first, then the keys, and only then does the state change."""
    record, observed = plan.record, plan.observed
    if record.wish in (RequestedAction.CANCEL, RequestedAction.DELETE):
        ending.kill_at = min(ending.kill_at, observed.time + SHORT_GRACE_SECONDS)
    is_overdue = observed.time >= ending.kill_at
    finished = observed.run.finished if observed.run else set()
    # Early in the grace a learner goes on, so that its checkpoint has the actors' last steps.
    is_early = observed.time < ending.kill_at - _LEARNERS_SHARE * plan.limits.suspend_seconds
    has_actors = any(
        plan.is_alive(worker) for worker in record.workers if worker.role == Role.ACTOR
    )
    for worker in record.workers:
        is_done = worker.name in finished
        if plan.is_alive(worker):
            if worker.role == Role.LEARNER and has_actors and is_early:
                continue
            if is_overdue or not (is_done or worker.failure):  # those are on their way out
                plan.actions.append(Stop(record.worker_id(worker), force=is_overdue))
        elif worker.state in ("pending", "running"):
            worker.state = "succeeded" if is_done else "failed" if worker.failure else "stopped"
            _warn_if_unsaved(plan, worker, ending)
    if any(map(plan.is_alive, record.workers)):
        return
    if observed.run:
        plan.actions.append(CloseRun())
        return
    record.ending, record.gpus = None, []
    if record.wish and ending.state not in ENDED:  # the latest wish wins
        plan.enter(*_GOALS[record.wish])
    else:
        plan.enter(ending.state, ending.reason, ending.message)
    _grant_wish(plan)


def _warn_if_unsaved(plan: Plan, worker: WorkerRecord, ending: Ending) -> None:
    is_chief = (worker.role, worker.rank) == (Role.LEARNER, 0)
    was_to_save = ending.reason in ("suspended", "resumed", "controller_stopped")
    has_saved = worker.state == "succeeded" or worker.farewell
    run = plan.observed.run
    has_trained = plan.record.progress.updates and (run is None or run.policy_version)
    if is_chief and was_to_save and has_trained and not has_saved:
        cause = worker.failure.message if worker.failure else f"{worker.name} ended too soon"
        message = f"The run may go on from an earlier checkpoint: {cause}"
        plan.note("warning", "checkpoint_missed", message)


def _explain_redis_error(plan: Plan) -> None:
    message = f"Waits for Redis: {plan.observed.redis_error}"
    if plan.record.reason != "redis_unavailable":
        plan.note("warning", "redis_unavailable", message)
    plan.explain("redis_unavailable", message)
