"""What the heartbeats say: which workers are frozen, and what holds the others up."""

import math

from replayforge.api_schema.status import State
from replayforge.protocol.messages import SLOW_SECONDS, Failed, Heartbeat, RunState
from replayforge.service.lifecycle.plan import Plan
from replayforge.service.lifecycle.records import WorkerRecord
from replayforge.service.scheduler.memory import in_words

_SECONDS_BETWEEN_WARNINGS = 600  # a run on the brink is held up every few seconds
_HINDRANCES = {
    "disk_full": "waits for room on the disk that holds the artifacts",
    "redis_full": "waits for room in Redis, which has reached its maxmemory",
    "artifacts_unavailable": "waits for the artifacts' store, which does not answer",
}


def condemn_frozen(plan: Plan, run: RunState) -> None:
    """A worker that has been silent for too long counts as failed."""
    for worker, heartbeat in _heartbeats(plan, run):
        deadline = plan.limits.stall_seconds
        if heartbeat.activity == "starting":  # loading libraries can keep it from beating
            deadline += plan.limits.probe_seconds
        silence = min(_silence(plan, heartbeat), plan.observed.time - worker.launch_at)
        if silence > deadline and not worker.failure:
            worker.failure = Failed(
                worker=worker.name,
                attempt=worker.attempt,
                reason="worker_unresponsive",
                message=f"{worker.name} gave no sign of life for {deadline:g} s: it is frozen, or "
                "hangs in native code; if it is just slow, raise REPLAYFORGE_STALL_SECONDS",
                retry=True,
            )


def attend_to_hindrance(plan: Plan, run: RunState) -> None:
    """All runs wait for a full Redis. The one that took more than its share gives way."""
    record, observed = plan.record, plan.observed
    blocked_by = blocked_by_of(plan, run)
    if blocked_by is None:
        record.hindered_since = None
    elif record.hindered_since is None:
        record.hindered_since = observed.time
        noted_at = record.hindrance_noted_at
        if noted_at is None or observed.time - noted_at > _SECONDS_BETWEEN_WARNINGS:
            record.hindrance_noted_at = observed.time
            plan.note("warning", *blocked_by)
    elif record.memory and observed.time - record.hindered_since > (
        patience := _patience(plan, record.memory.redis_bytes)
    ):
        message = (
            f"Redis stayed full for {patience:g} s. This run's replay had taken "
            f"{in_words(observed.replay_bytes)}, against an estimate of "
            f"{in_words(record.memory.redis_bytes)}. Raise maxmemory, and resume it."
        )
        plan.end(State.FAILED, "redis_full", message, plan.limits.suspend_seconds)


def trouble(plan: Plan, run: RunState) -> tuple[str, str] | None:
    """A reason and a message, if some worker is not getting on."""
    heartbeats = _heartbeats(plan, run)
    for worker, heartbeat in heartbeats:
        if heartbeat.activity != "starting" and _silence(plan, heartbeat) > SLOW_SECONDS:
            return "worker_unresponsive", (
                f"{worker.name} is silent, and is replaced if that lasts "
                f"{plan.limits.stall_seconds:g} s."
            )
    if blocked_by := blocked_by_of(plan, run):
        return blocked_by
    for worker, heartbeat in heartbeats:
        if heartbeat.activity == "environment_slow":
            return "waiting", f"{worker.name} waits for its environment."
    return None


def blocked_by_of(plan: Plan, run: RunState) -> tuple[str, str] | None:
    """A reason and a message, if some worker waits for Redis or the artifacts."""
    for worker, heartbeat in _heartbeats(plan, run):
        if (
            heartbeat.activity in _HINDRANCES
            and _silence(plan, heartbeat) <= plan.limits.stall_seconds
        ):
            return heartbeat.activity, f"{worker.name} {_HINDRANCES[heartbeat.activity]}."
    return None


def _patience(plan: Plan, estimate: int) -> float:
    """A run that has outgrown its estimate goes before one that is merely large."""
    held, limit = plan.observed.replay_bytes, plan.observed.room.redis_bytes or math.inf
    stalls = 1 if held > estimate else 2 if held > limit / 2 else math.inf
    return stalls * plan.limits.stall_seconds


def _silence(plan: Plan, heartbeat: Heartbeat) -> float:
    return min(heartbeat.age_seconds, plan.observed.listening_seconds)


def _heartbeats(plan: Plan, run: RunState) -> list[tuple[WorkerRecord, Heartbeat]]:
    return [
        (worker, heartbeat)
        for worker in plan.record.workers
        if worker.state == "running" and plan.is_alive(worker) and not worker.is_held
        if (heartbeat := run.heartbeats.get(worker.name)) and heartbeat.activity != "unwatched"
    ]
