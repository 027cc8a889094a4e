"""Counts a worker's evictions since its run last made progress, so that a loop of them ends.

Any exit that is not the worker's fault counts as an eviction, such as a deleted Pod or a SIGTERM.
"""

from replayforge.api_schema.status import Role
from replayforge.service.lifecycle.plan import Plan
from replayforge.service.lifecycle.records import WorkerRecord

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 300  # the same as Kubernetes' CrashLoopBackOff


def count(plan: Plan, group: list[WorkerRecord]) -> int:
    """Records one more eviction of `group`, and returns how many there have been in a row."""
    first = group[0]
    progress = _progress(plan, first.role)
    earlier = 0 if progress > first.furthest_progress else first.recent_evictions
    in_a_row = earlier + (not _is_held_up(plan))
    for worker in group:
        worker.recent_evictions = in_a_row
        worker.furthest_progress = max(worker.furthest_progress, progress)
    return in_a_row


def backoff_seconds(worker: WorkerRecord) -> float:
    doublings = min(worker.recent_evictions - 1, 16)
    return min(_FIRST_BACKOFF_SECONDS * 2**doublings, _LONGEST_BACKOFF_SECONDS)


def _progress(plan: Plan, role: Role) -> int:
    """Steps plus updates. For a learner only the warm-up's steps count: actors need none."""
    progress, warmup = plan.record.progress, plan.record.spec.replay.warmup_steps
    steps = min(progress.env_steps, warmup) if role == Role.LEARNER else progress.env_steps
    return progress.updates + steps


def _is_held_up(plan: Plan) -> bool:
    """Whether the run stands still for a cause other than the worker's eviction."""
    return plan.has_unplaced_worker or plan.record.blocked_since is not None
