"""Submitting experiments, reading them, and recording what should happen to them."""

import time
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.payloads import DryRun, Page
from replayforge.api_schema.references import read_spec, with_references
from replayforge.api_schema.resumption import Resumption
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Experiment, State
from replayforge.service.api import damaged_files, initial_weights
from replayforge.service.api.access import Caller, CallerDep
from replayforge.service.api.code import check_imports
from replayforge.service.api.context import Context, ContextDep, RecordDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import (
    JSON,
    YAML,
    Cursor,
    Document,
    IdempotencyKey,
    Limit,
    ListFilter,
    body_schema,
)
from replayforge.service.lifecycle.plan import Limits, Observed
from replayforge.service.lifecycle.records import (
    ACTIVE,
    Record,
    RequestedAction,
)
from replayforge.service.lifecycle.transition import transition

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
    caller: CallerDep,
    document: Document,
    response: Response,
    idempotency_key: IdempotencyKey,
    dry_run: Annotated[bool, Query(description="Resolve the spec, and store nothing.")] = False,
) -> Experiment | Response:
    """Queues an experiment. What needs the environment is checked later, while it is `starting`."""
    spec, references = read_spec(document, context.store.find_spec)
    check_allowed(spec, context)
    if dry_run:
        spec = with_references(spec, context.store.resolve(references))
        spec = initial_weights.pinned(context, spec)
        return Response(DryRun(name=spec.name, spec=spec).model_dump_json(), media_type=JSON)
    record = Record(spec=spec, submitted_spec=document, owner=caller.name, command=context.command)
    with initial_weights.pinning(context, [(record, references)]):
        record = context.store.add(record, idempotency_key, references)
    response.headers["Location"] = f"{router.prefix}/{record.id}"
    return record.public()


@router.get("")
def list_experiments(
    context: ContextDep,
    only: ListFilter,
    state: Annotated[list[State] | None, Query(description="Any of these states.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Experiment]:
    """Lists experiments, newest first."""
    page = context.store.newest(state or [], only, cursor, limit)
    return Page(items=[record.public() for record in page.items], next_cursor=page.next_cursor)


@router.get("/{id}", responses=documented(404))
def get_experiment(record: RecordDep) -> Experiment:
    """An experiment's state and reason, its progress, its workers and its spec."""
    return record.public()


@router.delete("/{id}", status_code=204, responses=documented(404, 409, 507))
def delete_experiment(context: ContextDep, caller: CallerDep, record: RecordDep) -> None:
    """Stops the experiment, and erases its record, curves, logs, checkpoints and policies.

    Refused while another experiment, under way or suspended, has yet to copy its weights.
    """
    _request(context, caller, record, RequestedAction.DELETE)


@router.post("/{id}/suspend", responses=documented(404, 409, 507))
def suspend(context: ContextDep, caller: CallerDep, record: RecordDep) -> Experiment:
    """Asks the experiment to checkpoint and free its workers. No effect unless it is under way."""
    return _request(context, caller, record, RequestedAction.SUSPEND)


@router.post("/{id}/cancel", responses=documented(404, 409, 507))
def cancel(context: ContextDep, caller: CallerDep, record: RecordDep) -> Experiment:
    """Asks the experiment to stop for good. No effect if it has ended."""
    return _request(context, caller, record, RequestedAction.CANCEL)


@router.post(
    "/{id}/resume",
    responses=documented(404, 409, 413, 507),
    openapi_extra=body_schema(Resumption, JSON, YAML, required=False),
)
def resume(
    context: ContextDep, caller: CallerDep, record: RecordDep, document: Document
) -> Experiment:
    """Queues a suspended or failed experiment again, or a succeeded one that gets a new `stop`.

    A succeeded experiment that has lost a policy needs no new `stop`: it only rebuilds the policy.
    """
    changes = validate(Resumption, {} if document is None else document)

    def edit(record: Record) -> Record:
        if record.state == State.CANCELLED or record.requested_action == RequestedAction.CANCEL:
            raise HTTPException(409, "a cancelled experiment cannot be resumed")
        spec = validate(ExperimentSpec, changes.applied_to(record.spec))
        check_allowed(spec, context)
        if spec.stop != record.spec.stop:
            record.limit_met = None
        if record.state == State.QUEUED:
            record.spec, record.requested_action = spec, None  # withdraws a pending suspend
        elif record.state not in ACTIVE:
            return _resume_at_rest(context, record, spec)
        elif record.requested_action or (record.teardown and spec != record.spec):
            record.spec, record.requested_action = spec, RequestedAction.RESUME
        elif spec != record.spec:
            raise HTTPException(409, "suspend the experiment before resuming it with changes")
        return record

    return context.change(record, edit, caller.asked("resume the experiment"))


def _request(
    context: Context, caller: Caller, record: Record, action: RequestedAction
) -> Experiment:
    def edit(record: Record) -> None:
        record.request(action)

    return context.change(record, edit, caller.asked(f"{action} the experiment"))


def _resume_at_rest(context: Context, record: Record, spec: ExperimentSpec) -> Record:
    """Applies the transition here and now, so that the reply already says `queued`."""
    artifacts = context.artifacts(record)
    is_done = record.state == State.SUCCEEDED and spec.stop == record.spec.stop
    if is_done and spec.agent != record.spec.agent:
        raise HTTPException(409, "the experiment has met its limit; give a new one in `stop` too")
    if is_done and not damaged_files.needs_rebuilding(artifacts):
        return record
    damaged_files.replace_lost_checkpoints(record, artifacts)
    if is_done:
        record.limit_met = damaged_files.limit_met(record, artifacts)
    record.spec, record.command = spec, context.command
    record.requested_action = RequestedAction.RESUME
    return transition(record, Observed(time.time()), Limits.from_settings(context.settings)).record


def check_allowed(spec: ExperimentSpec, context: Context) -> None:
    check_imports(spec, context)
    if faults := context.backend.check(spec):
        raise InvalidInput(faults)
