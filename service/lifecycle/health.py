"""Reads the heartbeats: which workers are unresponsive, and what blocks the others."""

import math

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import State, WorkerState
from replayforge.protocol.messages import SLOW_SECONDS, Failed, Heartbeat, RunState
from replayforge.service.lifecycle.plan import Explanation, Plan
from replayforge.service.lifecycle.records import WorkerRecord
from replayforge.service.scheduler.memory import format_bytes

_SECONDS_BETWEEN_WARNINGS = 600  # a nearly full disk or Redis blocks a run every few seconds
_BLOCKING_MESSAGES = {
    "disk_full": "waits for room on the disk that holds the artifacts",
    "redis_full": "waits for room in Redis, which has reached its maxmemory",
    "artifacts_unavailable": "waits for the artifacts' store, which does not answer",
}


def fail_unresponsive(plan: Plan, run: RunState) -> None:
    """A worker that has been silent for too long counts as failed."""
    for worker, heartbeat in _heartbeats(plan, run):
        deadline = plan.limits.stall_seconds
        if heartbeat.activity == "starting":  # loading libraries can delay the first heartbeat
            deadline += plan.limits.probe_seconds
        silence = min(_silent_seconds(plan, heartbeat), plan.observed.time - worker.launch_at)
        if silence > deadline and not worker.failure:
            worker.failure = Failed(
                worker=worker.name,
                attempt=worker.attempt,
                reason=Reason.WORKER_UNRESPONSIVE,
                message=f"{worker.name} sent no heartbeat for {deadline:g} s: it is frozen, or "
                "hangs in native code; if it is just slow, raise REPLAYFORGE_STALL_SECONDS",
                retry=True,
            )


def track_blocking(plan: Plan, run: RunState) -> None:
    """Warns of a blocked run, and fails one that took more than its share of a full Redis."""
    record, observed = plan.record, plan.observed
    blocked_by = blocking_cause(plan, run)
    if blocked_by is None:
        record.blocked_since = None
    elif record.blocked_since is None:
        record.blocked_since = observed.time
        warned_at = record.blocked_warned_at
        if warned_at is None or observed.time - warned_at > _SECONDS_BETWEEN_WARNINGS:
            record.blocked_warned_at = observed.time
            plan.add_event("warning", *blocked_by)
    elif record.memory and observed.time - record.blocked_since > (
        timeout := _redis_full_timeout(plan, record.memory.redis_bytes)
    ):
        message = (
            f"Redis stayed full for {timeout:g} s. This run's replay had taken "
            f"{format_bytes(observed.replay_bytes)}, against an estimate of "
            f"{format_bytes(record.memory.redis_bytes)}. Raise maxmemory, and resume it."
        )
        plan.begin_teardown(State.FAILED, Reason.REDIS_FULL, message, plan.limits.suspend_seconds)


def stall_cause(plan: Plan, run: RunState) -> Explanation | None:
    """Why the run is slow, if a worker is silent, is blocked or waits for its environment."""
    heartbeats = _heartbeats(plan, run)
    for worker, heartbeat in heartbeats:
        if heartbeat.activity != "starting" and _silent_seconds(plan, heartbeat) > SLOW_SECONDS:
            return Explanation(
                Reason.WORKER_UNRESPONSIVE,
                f"{worker.name} is silent, and is replaced if that lasts "
                f"{plan.limits.stall_seconds:g} s.",
            )
    if blocked_by := blocking_cause(plan, run):
        return blocked_by
    for worker, heartbeat in heartbeats:
        if heartbeat.activity == "environment_slow":
            return Explanation(Reason.WAITING, f"{worker.name} waits for its environment.")
    return None


def blocking_cause(plan: Plan, run: RunState) -> Explanation | None:
    """What blocks the run, if a worker waits for Redis, a disk or the artifacts' store."""
    for worker, heartbeat in _heartbeats(plan, run):
        if (
            heartbeat.activity in _BLOCKING_MESSAGES
            and _silent_seconds(plan, heartbeat) <= plan.limits.stall_seconds
        ):
            message = f"{worker.name} {_BLOCKING_MESSAGES[heartbeat.activity]}."
            return Explanation(Reason(heartbeat.activity), message)
    return None


def _redis_full_timeout(plan: Plan, estimate: int) -> float:
    """Seconds until the run fails. One that outgrew its estimate fails before a large one."""
    held, limit = plan.observed.replay_bytes, plan.observed.capacity.redis_bytes or math.inf
    stalls = 1 if held > estimate else 2 if held > limit / 2 else math.inf
    return stalls * plan.limits.stall_seconds


def _silent_seconds(plan: Plan, heartbeat: Heartbeat) -> float:
    return min(heartbeat.age_seconds, plan.observed.listening_seconds)


def _heartbeats(plan: Plan, run: RunState) -> list[tuple[WorkerRecord, Heartbeat]]:
    return [
        (worker, heartbeat)
        for worker in plan.record.workers
        if worker.state == WorkerState.RUNNING
        and plan.is_alive(worker)
        and not worker.is_held_by_backend
        if (heartbeat := run.heartbeats.get(worker.name)) and heartbeat.activity != "unwatched"
    ]
