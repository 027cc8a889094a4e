"""Submitting experiments, reading them, and recording what should happen to them."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.payloads import DryRun, Page, Resumption
from replayforge.api_schema.references import read_spec, with_references
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Experiment, State
from replayforge.service import repairs
from replayforge.service.allowed_modules import check_modules
from replayforge.service.api.context import Context, ContextDep, RecordDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import (
    JSON,
    YAML,
    Cursor,
    Document,
    IdempotencyKey,
    Limit,
    NameFilter,
    body_schema,
)
from replayforge.service.lifecycle.records import (
    ACTIVE,
    ENDED,
    UNDER_WAY,
    Record,
    RequestedAction,
    now,
)

router = APIRouter(
    prefix="/v1/experiments", tags=["Experiments"], responses=documented(401, 422, 503)
)


@router.post(
    "",
    status_code=201,
    response_model=Experiment,
    responses={200: {"model": DryRun, "description": "The result of a dry run."}}
    | documented(413, 507),
    openapi_extra=body_schema(ExperimentSpec, JSON, YAML),
)
def submit(
    context: ContextDep,
    document: Document,
    response: Response,
    dry_run: Annotated[bool, Query(description="Resolve the spec, and store nothing.")] = False,
    idempotency_key: IdempotencyKey = None,
) -> Experiment | Response:
    """Queues an experiment. What needs the environment is checked later, while it is `starting`."""
    spec, references = read_spec(document)
    check_allowed(spec, context)
    if dry_run:
        spec = with_references(spec, context.store.resolve(references))
        return Response(DryRun(name=spec.name, spec=spec).model_dump_json(), media_type=JSON)
    record = context.store.add(Record(spec=spec, owner=context.owner), idempotency_key, references)
    response.headers["Location"] = f"{router.prefix}/{record.id}"
    return record.public()


@router.get("")
def list_experiments(
    context: ContextDep,
    state: Annotated[list[State] | None, Query(description="Any of these states.")] = None,
    name: NameFilter = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Experiment]:
    """Newest first."""
    page = context.store.newest(state or [], name, cursor, limit)
    return Page(items=[record.public() for record in page.items], next_cursor=page.next_cursor)


@router.get("/{id}", responses=documented(404))
def get_experiment(record: RecordDep) -> Experiment:
    """Its state and the reason for it, its progress and its workers."""
    return record.public()


@router.delete("/{id}", status_code=204, responses=documented(404, 409, 507))
def delete_experiment(context: ContextDep, record: RecordDep) -> None:
    """Stops it if need be, and erases its record, curves, logs, checkpoints and policies.

    Refused while another that is under way or suspended still needs it for its initial weights.
    """

    def edit(record: Record) -> None:
        record.wish = RequestedAction.DELETE

    context.store.change(record.id, edit, context.has_checkpoint)


@router.post("/{id}/suspend", responses=documented(404, 409, 507))
def suspend(context: ContextDep, record: RecordDep) -> Experiment:
    """Asks it to checkpoint and free its workers. One that is not under way stays as it is."""

    def edit(record: Record) -> None:
        if record.state in UNDER_WAY and record.wish != RequestedAction.CANCEL:
            record.wish = RequestedAction.SUSPEND

    return context.store.change(record.id, edit).public()


@router.post("/{id}/cancel", responses=documented(404, 409, 507))
def cancel(context: ContextDep, record: RecordDep) -> Experiment:
    """Asks it to stop for good. One that has ended stays as it is."""

    def edit(record: Record) -> None:
        if record.state not in ENDED:
            record.wish = RequestedAction.CANCEL

    return context.store.change(record.id, edit).public()


@router.post(
    "/{id}/resume",
    responses=documented(404, 409, 413, 507),
    openapi_extra=body_schema(Resumption, JSON, YAML, required=False),
)
def resume(context: ContextDep, record: RecordDep, document: Document) -> Experiment:
    """Queues a suspended or failed experiment again, or a succeeded one that gets a new `stop`.

    A succeeded one that has lost a policy needs none: it rebuilds the policy, and trains no more.
    """
    changes = validate(Resumption, {} if document is None else document)

    def edit(record: Record) -> None:
        if record.state == State.CANCELLED or record.wish == RequestedAction.CANCEL:
            raise HTTPException(409, "a cancelled experiment cannot be resumed")
        spec = validate(ExperimentSpec, changes.applied_to(record.spec))
        check_allowed(spec, context)
        if spec.stop != record.spec.stop:
            record.limit_met = None
        if record.state in ACTIVE:
            if record.wish or record.ending:
                if record.wish or spec != record.spec:
                    record.spec, record.wish = spec, RequestedAction.RESTART
            elif spec != record.spec:
                raise HTTPException(409, "suspend the experiment before resuming it with changes")
        elif record.state == State.QUEUED:
            record.spec, record.wish = spec, None
        else:
            _queue_again(context, record, spec)

    return context.store.change(record.id, edit, context.has_checkpoint).public()


def _queue_again(context: Context, record: Record, spec: ExperimentSpec) -> None:
    artifacts = context.artifacts(record)
    is_done = record.state == State.SUCCEEDED and spec.stop == record.spec.stop
    if is_done and not repairs.needs_rebuilding(artifacts):
        return
    repairs.replace_lost_checkpoints(record, artifacts)
    if is_done:
        record.limit_met = repairs.limit_met(record, artifacts)
    record.spec, record.wish, record.owner = spec, None, context.owner
    record.state, record.queued_at, record.redis_losses = State.QUEUED, now(), 0
    record.reason, record.message = "resumed", "Waits to start again."


def check_allowed(spec: ExperimentSpec, context: Context) -> None:
    check_modules(spec.imported_modules(), context.settings.allowed_modules)
    if faults := context.backend.check(spec):
        raise InvalidInput(faults)
