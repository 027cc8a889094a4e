"""Launches and restarts an active run's workers: first the probe, then all the others."""

from itertools import groupby

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Level, Role, State, WorkerState
from replayforge.protocol.messages import COMPILE_STALL_FACTOR, RunState
from replayforge.service.lifecycle import evictions, health, notices, scaling
from replayforge.service.lifecycle.plan import Explanation, Launch, Plan, Stop
from replayforge.service.lifecycle.records import NoticeKind, WorkerRecord
from replayforge.service.scheduler import memory
from replayforge.service.scheduler.admission import Verdict

PROBING = Explanation(Reason.PROBING, "Checking the environment.")
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 60
_STABLE_SECONDS = 600  # a worker that lasted this long gets its restart budget back
_NAMES_SHOWN = 5  # of the workers that wait to restart
_ROOT_CAUSE_SECONDS = 3.0  # a replica's death can show this long after its peers' errors
# How many times `stall_seconds` a hung worker lasts before its hang is detected.
_STALLS_UNTIL_NOTICED = {
    Reason.ENVIRONMENT_HUNG: 1,
    Reason.WORKER_UNRESPONSIVE: COMPILE_STALL_FACTOR,
}


def supervise(plan: Plan, run: RunState) -> None:
    record = plan.record
    notices.enforce_start_deadline(plan)
    if record.teardown:
        return
    probe = record.workers[0]
    if probe.state != WorkerState.SUCCEEDED:
        if blocked_by := health.blocking_cause(plan, run):
            probe.launch_at = plan.observed.time  # the probe's deadline pauses while it is blocked
        _supervise_probe(plan, probe)
        if record.teardown:
            return
        if probe.state != WorkerState.SUCCEEDED:
            notice = notices.most_relevant([probe], run)
            plan.set_reason(*((notice.reason, notice.message) if notice else blocked_by or PROBING))
            return
        if misfit := memory.check_fit(record, plan.observed.capacity, plan.observed.active_runs):
            state = State.FAILED if misfit.verdict == Verdict.REFUSE else State.QUEUED
            plan.begin_teardown(state, misfit.reason, misfit.message)
            return
        counts = {
            Role.ACTOR: record.spec.actors.count,
            Role.LEARNER: record.replicas,
            Role.EVALUATOR: 1,
        }
        record.workers += [
            WorkerRecord(role=role, rank=rank) for role in counts for rank in range(counts[role])
        ]
    scaling.apply(plan, run)
    health.fail_unresponsive(plan, run)
    workers = [worker for worker in record.workers[1:] if not worker.is_retiring]
    learners = [worker for worker in workers if worker.role == Role.LEARNER]
    due: list[WorkerRecord] = []
    for group in [learners, *([worker] for worker in workers if worker.role != Role.LEARNER)]:
        _supervise_group(plan, run, group)
        if record.teardown:
            return
        if _is_due(plan, group):
            due += group
    _launch_in_batches(plan, due)
    if all(worker.name in run.finished for worker in workers):
        plan.begin_teardown(State.SUCCEEDED, Reason.LIMIT_REACHED, _limit_message(plan, run))
    else:
        _update_status(plan, run, workers)
        health.track_blocking(plan, run)


def launch(plan: Plan, group: list[WorkerRecord]) -> None:
    record = plan.record
    attempt = 1 + max(record.attempts.get(worker.name, 0) for worker in group)
    for worker in group:
        worker.restarts += worker.attempt > 0
        worker.attempt = record.attempts[worker.name] = attempt
        worker.state, worker.launch_at = WorkerState.RUNNING, plan.observed.time
        worker.last_termination = worker.termination
        worker.failure = worker.exit_message = worker.pid = worker.pod = None
        worker.notice = worker.delayed_since = None
    plan.actions.append(Launch(tuple(map(record.worker_id, group))))


def _launch_in_batches(plan: Plan, due: list[WorkerRecord]) -> None:
    """Neighbouring actors with the same attempt share a launch, and so a cluster's Job."""

    def batch_of(item: tuple[int, WorkerRecord]) -> tuple[Role, int, int]:
        position, worker = item
        attempt = plan.record.attempts.get(worker.name, 0) if worker.role == Role.ACTOR else 0
        return worker.role, attempt, worker.rank - position

    for batch in [[worker for _, worker in run] for _, run in groupby(enumerate(due), batch_of)]:
        launch(plan, batch)


def _supervise_probe(plan: Plan, probe: WorkerRecord) -> None:
    is_probed, deadline = plan.record.is_probed, plan.limits.probe_seconds
    if probe.state == WorkerState.PENDING:
        if plan.is_alive(probe):
            plan.actions.append(Stop(plan.record.worker_id(probe), force=True))
        elif plan.observed.time >= probe.launch_at:
            launch(plan, [probe])
    elif probe.failure:
        probe.state = WorkerState.FAILED
        if probe.failure.retry and plan.record.progress.updates:  # the run has trained before
            _restart_or_fail(plan, [probe], probe)
        else:
            plan.begin_teardown(State.FAILED, *_exit_cause(plan, probe))
    elif not (is_probed or plan.is_alive(probe)):
        probe.state = WorkerState.FAILED
        _restart_or_fail(plan, [probe], probe)
    elif not plan.is_alive(probe):
        probe.state = WorkerState.SUCCEEDED
    elif plan.observed.time > probe.launch_at + deadline and not probe.is_held_by_backend:
        if is_probed:  # a thread or child process of the environment keeps the probe alive
            plan.actions.append(Stop(plan.record.worker_id(probe), force=True))
        else:
            message = (
                f"Checking the environment and any datasets took more than {deadline:g} s. If it "
                "is just slow, raise REPLAYFORGE_PROBE_SECONDS."
            )
            plan.begin_teardown(State.FAILED, Reason.PROBE_TIMED_OUT, message)


def _supervise_group(plan: Plan, run: RunState, group: list[WorkerRecord]) -> None:
    """The workers of a group, such as the learner's replicas, start and restart together."""
    running = [worker for worker in group if worker.state == WorkerState.RUNNING]
    gone = [worker for worker in running if worker.failure or not plan.is_alive(worker)]
    if len(gone) < len(running) and all(_awaits_root_cause(plan, worker) for worker in gone):
        gone = []
    for worker in gone:
        worker.state = WorkerState.SUCCEEDED if worker.name in run.finished else WorkerState.FAILED
    for worker in group:
        if worker.failure and not worker.failure.retry:
            worker.state = WorkerState.FAILED
            plan.begin_teardown(State.FAILED, Reason(worker.failure.reason), worker.failure.message)
            return
    if dead := [worker for worker in gone if worker.state == WorkerState.FAILED]:
        terminated = [worker for worker in group if worker.termination]
        culprit = max(
            terminated or dead, key=lambda w: (w.failure is not None, _is_at_fault(plan, w))
        )
        _restart_or_fail(plan, group, culprit)
    if group[0].state == WorkerState.PENDING:
        survivors = filter(plan.is_alive, group)
        plan.actions += [Stop(plan.record.worker_id(worker), force=True) for worker in survivors]


def _is_due(plan: Plan, group: list[WorkerRecord]) -> bool:
    has_waited = group[0].state == WorkerState.PENDING and plan.observed.time >= group[0].launch_at
    return has_waited and not any(map(plan.is_alive, group))


def _restart_or_fail(plan: Plan, group: list[WorkerRecord], dead: WorkerRecord) -> None:
    now = plan.observed.time
    reason, message = _exit_cause(plan, dead)
    hung_seconds = _STALLS_UNTIL_NOTICED.get(reason, 0) * plan.limits.stall_seconds
    was_stable = now - dead.launch_at - hung_seconds > _STABLE_SECONDS
    deaths, restarts = (0, 0) if was_stable else (dead.recent_deaths, dead.recent_restarts)
    # A replica that gives up on a peer without a node is not at fault.
    is_at_fault = _is_at_fault(plan, dead) and not any(worker.is_unschedulable for worker in group)
    if is_at_fault and deaths >= plan.limits.max_restarts:
        suffix = f" (gave up after {deaths} restarts)" if deaths else ""
        plan.begin_teardown(State.FAILED, reason, message + suffix)
        return
    if not is_at_fault and evictions.count(plan, group) > plan.limits.max_evictions:
        message += (
            f" (gave up after {dead.recent_evictions} evictions with no progress between them; "
            "see REPLAYFORGE_MAX_EVICTIONS)"
        )
        plan.begin_teardown(
            State.FAILED, Reason.EVICTED_TOO_OFTEN, message, plan.limits.suspend_seconds
        )
        return
    level: Level = "warning" if is_at_fault else "info"
    plan.add_event(
        level,
        reason if dead.termination else Reason.WORKER_RESTARTING,
        f"{message} (restarting it)",
    )
    delay = min(_FIRST_BACKOFF_SECONDS * 2 ** min(restarts, 16), _LONGEST_BACKOFF_SECONDS)
    if not is_at_fault:
        delay = max(delay, evictions.backoff_seconds(dead))
    for worker in group:
        worker.state, worker.launch_at = WorkerState.PENDING, now + delay
        worker.recent_deaths, worker.recent_restarts = deaths + is_at_fault, restarts + 1


def _awaits_root_cause(plan: Plan, worker: WorkerRecord) -> bool:
    """Whether the worker's error may yet prove to be the result of a peer's death."""
    is_unexplained = worker.failure is not None and worker.failure.reason == Reason.WORKER_ERROR
    return is_unexplained and plan.observed.time < worker.failed_at + _ROOT_CAUSE_SECONDS


def _is_at_fault(plan: Plan, dead: WorkerRecord) -> bool:
    if termination := dead.termination:
        return termination.kind == NoticeKind.KILLED
    was_asked = dead.exit_message or plan.observed.workers[dead.name].was_asked_to_stop
    return dead.failure is not None or not was_asked


def _exit_cause(plan: Plan, worker: WorkerRecord) -> Explanation:
    if cause := worker.termination or worker.failure:
        return Explanation(Reason(cause.reason), cause.message)
    how = plan.observed.workers[worker.name].exit_description
    return Explanation(Reason.WORKER_DIED, worker.exit_message or f"{worker.name} {how}")


def _limit_message(plan: Plan, run: RunState) -> str:
    if run.stop is None:
        return "All workers have finished."
    return f"Reached stop.{run.stop} ({getattr(plan.record.spec.stop, run.stop):.15g})."


def _update_status(plan: Plan, run: RunState, workers: list[WorkerRecord]) -> None:
    record = plan.record
    if run.policy_version and record.state == State.STARTING:
        record.redis_losses = 0
        plan.enter(State.RUNNING, Reason.TRAINING, "The learner is ready.")
    if run.stop:
        plan.set_state(State.STOPPING, record.reason, record.message)
    restarting = [worker.name for worker in workers if worker.state == WorkerState.PENDING]
    at_work = [w for w in workers if w.role != Role.EVALUATOR and w.name not in run.finished]
    if notice := notices.most_relevant(workers, run):
        plan.set_reason(notice.reason, notice.message)
    elif restarting:
        names, others = ", ".join(restarting[:_NAMES_SHOWN]), len(restarting) - _NAMES_SHOWN
        names += f" and {others} more" if others > 0 else ""
        plan.set_reason(Reason.WORKER_RESTARTING, f"Waits to restart {names}.")
    elif stall := health.stall_cause(plan, run):
        plan.set_reason(*stall)
    elif run.stop:
        plan.set_reason(
            Reason.FINISHING, f"{_limit_message(plan, run)} Saving and scoring the policy."
        )
    elif at_work and all(worker.waiting_for for worker in at_work):
        last = at_work[-1]  # a learner, whose wait explains the most
        plan.set_reason(Reason.WAITING, f"{last.name} waits for {last.waiting_for}.")
    elif record.state == State.STARTING:
        plan.set_reason(Reason.LEARNER_STARTING, "The learner is starting.")
    else:
        plan.set_reason(None, None)
