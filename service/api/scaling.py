"""The route that changes how many actors a running experiment has."""

from fastapi import APIRouter, HTTPException

from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.scaling import Scaling
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Experiment
from replayforge.service.api.access import CallerDep
from replayforge.service.api.context import Context, ContextDep, RecordDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import JSON, YAML, Document, body_schema
from replayforge.service.lifecycle.records import ACTIVE, Record
from replayforge.service.scheduler.machine import usable_memory
from replayforge.service.scheduler.memory import MemoryCapacity, check_fit, format_bytes

router = APIRouter(prefix="/v1/experiments", tags=["Experiments"])


@router.post(
    "/{id}/scale",
    responses=documented(401, 404, 409, 413, 422, 503, 507),
    openapi_extra=body_schema(Scaling, JSON, YAML),
)
def scale(
    context: ContextDep, caller: CallerDep, record: RecordDep, document: Document
) -> Experiment:
    """Changes `actors.count` while the experiment runs. Its other workers go on undisturbed."""
    count = validate(Scaling, document).actors

    def edit(record: Record) -> None:
        _require_scalable(record)
        is_growth = count > record.spec.actors.count
        changed = record.spec.replace_at("actors.count", count)
        record.spec = validate(ExperimentSpec, changed.model_dump(mode="json"))
        if is_growth and context.backend.is_local:
            _require_memory(context, record)

    return context.change(record, edit, caller.asked(f"scale to {count} actor(s)"))


def _require_scalable(record: Record) -> None:
    advice = "a resume can change actors.count"
    if record.spec.env.external:
        why = "each open episode of env.external is tied to one actor"
        raise HTTPException(409, f"{why}; suspend the experiment, and {advice}")
    if record.state not in ACTIVE or record.teardown or record.requested_action:
        raise HTTPException(409, f"the experiment is not running; {advice}")
    if not record.is_past_probe:
        raise HTTPException(409, "the experiment has yet to start its actors; try again then")


def _require_memory(context: Context, record: Record) -> None:
    settings = context.settings
    limit = settings.memory_bytes or usable_memory()
    hosts_redis = settings.redis_on_this_machine or not settings.redis_url
    others = [x for x in context.store.unsettled() if x.state in ACTIVE and x.id != record.id]
    capacity = MemoryCapacity(machine_bytes=limit, hosts_redis=hosts_redis)
    if record.memory and check_fit(record, capacity, others):
        raise HTTPException(
            409,
            f"{record.spec.actors.count} actors of {format_bytes(record.memory.actor_bytes)} do "
            f"not fit beside the other workers in this machine's {format_bytes(limit)}",
        )
