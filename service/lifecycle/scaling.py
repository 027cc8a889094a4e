"""Brings a run's actors to `actors.count`. Ranks stay consecutive, so the highest go first."""

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Role, WorkerState
from replayforge.protocol.messages import RunState
from replayforge.service.lifecycle.plan import Plan, SetActorCount, Stop
from replayforge.service.lifecycle.records import WorkerRecord


def apply(plan: Plan, run: RunState) -> None:
    record = plan.record
    probe, *rest = record.workers
    actors = [worker for worker in rest if worker.role == Role.ACTOR]
    before, wanted = sum(not actor.is_retiring for actor in actors), record.spec.actors.count
    if run.stop:  # no step is left for another actor to take
        wanted = min(wanted, before)
    if wanted != before:
        plan.add_event("info", Reason.ACTORS_SCALED, f"Goes from {before} actor(s) to {wanted}.")

    actors += [WorkerRecord(role=Role.ACTOR, rank=rank) for rank in range(len(actors), wanted)]
    for actor in actors[before:wanted]:  # one that was retiring restarts once it has exited
        actor.retire_by = None
        if actor.state == WorkerState.STOPPED:
            actor.state = WorkerState.PENDING
    surplus = actors[wanted:]
    for actor in surplus:
        _retire(plan, actor)
    if not any(map(plan.is_alive, surplus)):
        record.retired_restarts += sum(actor.restarts for actor in surplus)
        del actors[wanted:]

    record.workers = [probe, *actors, *(worker for worker in rest if worker.role != Role.ACTOR)]
    # Retiring actors still count, so that the learner waits for their last steps.
    if run.actor_count != len(actors):
        plan.actions.append(SetActorCount(len(actors)))


def _retire(plan: Plan, actor: WorkerRecord) -> None:
    now = plan.observed.time
    if actor.retire_by is None:
        actor.retire_by = now + plan.limits.suspend_seconds
    if plan.is_alive(actor):
        plan.actions.append(Stop(plan.record.worker_id(actor), force=now >= actor.retire_by))
    else:
        actor.state = WorkerState.STOPPED
