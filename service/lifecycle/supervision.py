"""Keeps the workers of a live run going: the probe, then all the others, with restarts."""

from replayforge.api_schema.status import Role, State
from replayforge.protocol.messages import OWN_WORK_FACTOR, RunState
from replayforge.service.lifecycle import evictions, health, notices
from replayforge.service.lifecycle.plan import Launch, Level, Plan, Stop
from replayforge.service.lifecycle.records import Notice, WorkerRecord
from replayforge.service.scheduler import memory

PROBING = ("probing", "Checking the environment.")
_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 60
_STABLE_SECONDS = 600  # a worker that lasted this long gets its restart budget back
_CAUSE_SECONDS = 3.0  # a replica's death can show this much later than the errors of its peers
_STALLS_UNTIL_NOTICED = {"environment_hung": 1, "worker_unresponsive": OWN_WORK_FACTOR}


def supervise(plan: Plan, run: RunState) -> None:
    record = plan.record
    notices.enforce_start_deadline(plan)
    if record.ending:
        return
    probe = record.workers[0]
    if probe.state != "succeeded":
        if blocked_by := health.blocked_by_of(plan, run):
            probe.launch_at = plan.observed.time  # its deadline counts from the end of the wait
        _supervise_probe(plan, probe)
        if record.ending:
            return
        if probe.state != "succeeded":
            notice = notices.most_telling([probe], run)
            plan.explain(*((notice.reason, notice.message) if notice else blocked_by or PROBING))
            return
        if misfit := memory.check_fit(record, plan.observed.room):
            state = State.FAILED if misfit.verdict == "refuse" else State.QUEUED
            plan.end(state, misfit.reason, misfit.message)
            return
        counts = {
            Role.ACTOR: record.spec.actors.count,
            Role.LEARNER: record.replicas,
            Role.EVALUATOR: 1,
        }
        record.workers += [
            WorkerRecord(role=role, rank=rank) for role in counts for rank in range(counts[role])
        ]
    health.condemn_frozen(plan, run)
    workers = record.workers[1:]
    learners = [worker for worker in workers if worker.role == Role.LEARNER]
    for group in [learners, *([worker] for worker in workers if worker.role != Role.LEARNER)]:
        _supervise_group(plan, run, group)
        if record.ending:
            return
    if all(worker.name in run.finished for worker in workers):
        plan.end(State.SUCCEEDED, "limit_reached", _limit_met(plan, run))
    else:
        _describe(plan, run, workers)
        health.attend_to_hindrance(plan, run)


def launch(plan: Plan, group: list[WorkerRecord]) -> None:
    record = plan.record
    attempt = 1 + max(record.attempts.get(worker.name, 0) for worker in group)
    for worker in group:
        worker.restarts += worker.attempt > 0
        worker.attempt = record.attempts[worker.name] = attempt
        worker.state, worker.launch_at = "running", plan.observed.time
        worker.setback = _setback(worker)
        worker.failure = worker.farewell = worker.pid = worker.pod = None
        worker.notice = worker.delayed_since = None
    plan.actions.append(Launch(tuple(map(record.worker_id, group))))


def _supervise_probe(plan: Plan, probe: WorkerRecord) -> None:
    is_probed, deadline = plan.record.is_probed, plan.limits.probe_seconds
    if probe.state == "pending":
        if plan.is_alive(probe):
            plan.actions.append(Stop(plan.record.worker_id(probe), force=True))
        elif plan.observed.time >= probe.launch_at:
            launch(plan, [probe])
    elif probe.failure:
        probe.state = "failed"
        if probe.failure.retry and plan.record.progress.updates:  # it has worked before
            _restart_or_fail(plan, [probe], probe)
        else:
            plan.end(State.FAILED, *_cause(plan, probe))
    elif not (is_probed or plan.is_alive(probe)):
        probe.state = "failed"
        _restart_or_fail(plan, [probe], probe)
    elif not plan.is_alive(probe):
        probe.state = "succeeded"
    elif plan.observed.time > probe.launch_at + deadline and not probe.is_held:
        if is_probed:  # something of the environment's keeps it from exiting
            plan.actions.append(Stop(plan.record.worker_id(probe), force=True))
        else:
            message = (
                f"Checking the environment and any datasets took more than {deadline:g} s. If it "
                "is just slow, raise REPLAYFORGE_PROBE_SECONDS."
            )
            plan.end(State.FAILED, "probe_timed_out", message)


def _supervise_group(plan: Plan, run: RunState, group: list[WorkerRecord]) -> None:
    """A group starts, dies and restarts as one."""
    running = [worker for worker in group if worker.state == "running"]
    gone = [worker for worker in running if worker.failure or not plan.is_alive(worker)]
    if len(gone) < len(running) and all(_may_follow_a_death(plan, worker) for worker in gone):
        gone = []
    for worker in gone:
        worker.state = "succeeded" if worker.name in run.finished else "failed"
    for worker in group:
        if worker.failure and not worker.failure.retry:
            worker.state = "failed"
            plan.end(State.FAILED, worker.failure.reason, worker.failure.message)
            return
    if dead := [worker for worker in gone if worker.state == "failed"]:
        struck = [worker for worker in group if _setback(worker)]
        culprit = max(struck or dead, key=lambda w: (w.failure is not None, _is_to_blame(plan, w)))
        _restart_or_fail(plan, group, culprit)
    if group[0].state != "pending":
        return
    if survivors := [worker for worker in group if plan.is_alive(worker)]:
        plan.actions += [Stop(plan.record.worker_id(worker), force=True) for worker in survivors]
    elif plan.observed.time >= group[0].launch_at:
        launch(plan, group)


def _restart_or_fail(plan: Plan, group: list[WorkerRecord], dead: WorkerRecord) -> None:
    now = plan.observed.time
    reason, message = _cause(plan, dead)
    hung_seconds = _STALLS_UNTIL_NOTICED.get(reason, 0) * plan.limits.stall_seconds
    was_stable = now - dead.launch_at - hung_seconds > _STABLE_SECONDS
    deaths, restarts = (0, 0) if was_stable else (dead.recent_deaths, dead.recent_restarts)
    # A replica cannot help giving up on a peer that has no node.
    is_to_blame = _is_to_blame(plan, dead) and not any(worker.lacks_a_node for worker in group)
    if is_to_blame and deaths >= plan.limits.max_restarts:
        suffix = f" (gave up after {deaths} restarts)" if deaths else ""
        plan.end(State.FAILED, reason, message + suffix)
        return
    if not is_to_blame and evictions.count(plan, group) > plan.limits.max_evictions:
        message += (
            f" (gave up after {dead.recent_evictions} evictions with no progress between them; "
            "see REPLAYFORGE_MAX_EVICTIONS)"
        )
        plan.end(State.FAILED, "evicted_too_often", message, plan.limits.suspend_seconds)
        return
    level: Level = "warning" if is_to_blame else "info"
    plan.note(
        level, reason if _setback(dead) else "worker_restarting", f"{message} (restarting it)"
    )
    delay = min(_FIRST_BACKOFF_SECONDS * 2 ** min(restarts, 16), _LONGEST_BACKOFF_SECONDS)
    if not is_to_blame:
        delay = max(delay, evictions.backoff_seconds(dead))
    for worker in group:
        worker.state, worker.launch_at = "pending", now + delay
        worker.recent_deaths, worker.recent_restarts = deaths + is_to_blame, restarts + 1


def _may_follow_a_death(plan: Plan, worker: WorkerRecord) -> bool:
    is_unexplained = worker.failure is not None and worker.failure.reason == "worker_error"
    return is_unexplained and plan.observed.time < worker.failed_at + _CAUSE_SECONDS


def _setback(worker: WorkerRecord) -> Notice | None:
    return worker.notice if worker.notice and worker.notice.is_setback else None


def _is_to_blame(plan: Plan, dead: WorkerRecord) -> bool:
    if setback := _setback(dead):
        return setback.kind == "fault"
    was_asked = dead.farewell or plan.observed.workers[dead.name].was_asked_to_stop
    return dead.failure is not None or not was_asked


def _cause(plan: Plan, worker: WorkerRecord) -> tuple[str, str]:
    if setback := _setback(worker):
        return setback.reason, setback.message
    if worker.failure:
        return worker.failure.reason, worker.failure.message
    if worker.farewell:
        return "worker_died", worker.farewell
    return "worker_died", f"{worker.name} {plan.observed.workers[worker.name].last_words}"


def _limit_met(plan: Plan, run: RunState) -> str:
    if run.stop is None:
        return "All workers have finished."
    return f"Reached stop.{run.stop} ({getattr(plan.record.spec.stop, run.stop):.15g})."


def _describe(plan: Plan, run: RunState, workers: list[WorkerRecord]) -> None:
    record = plan.record
    if run.policy_version and record.state == State.STARTING:
        record.redis_losses = 0
        plan.enter(State.RUNNING, "training", "The learner is ready.")
    if run.stop:
        record.state = State.STOPPING
    restarting = [worker.name for worker in workers if worker.state == "pending"]
    at_work = [w for w in workers if w.role != Role.EVALUATOR and w.name not in run.finished]
    if notice := notices.most_telling(workers, run):
        plan.explain(notice.reason, notice.message)
    elif restarting:
        plan.explain("worker_restarting", f"Waits to restart {', '.join(restarting)}.")
    elif trouble := health.trouble(plan, run):
        plan.explain(*trouble)
    elif run.stop:
        plan.explain("finishing", f"{_limit_met(plan, run)} Saving and scoring the policy.")
    elif at_work and all(worker.waiting_for for worker in at_work):
        last = at_work[-1]  # a learner, which says best what holds the run up
        plan.explain("waiting", f"{last.name} waits for {last.waiting_for}.")
    elif record.state == State.STARTING:
        plan.explain("learner_starting", "The learner is starting.")
    else:
        plan.explain(None, None)
