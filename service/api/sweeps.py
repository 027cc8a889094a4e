"""Submitting a grid of experiments, and reading, cancelling or deleting it as one."""

import hashlib
from functools import cache
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.sweeps import Sweep, SweepEntry, SweepSpec, locate
from replayforge.service.api import experiments, initial_weights
from replayforge.service.api.access import CallerDep, require_owner
from replayforge.service.api.context import ContextDep, id_for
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
from replayforge.service.lifecycle.records import Record, RequestedAction, SweepRef, new_id, now
from replayforge.service.lifecycle.sweep_records import Setting, SweepRecord
from replayforge.service.store.queries import Filter
from replayforge.service.store.references import MAX_LISTED_IDS
from replayforge.service.store.sweeps import UnknownSweep

router = APIRouter(prefix="/v1/sweeps", tags=["Sweeps"], responses=documented(401, 422, 503))


def _sweep(
    request: Request,
    context: ContextDep,
    id: Annotated[str, Path(description="The sweep's id, or its name.")],
) -> SweepRecord:
    def named(name: str, owner: str | None) -> list[str]:
        return [
            x.id
            for x in context.store.sweeps.newest(Filter(name, owner), None, MAX_LISTED_IDS).items
        ]

    try:
        sweep = context.store.sweeps.get(id)
    except UnknownSweep:
        sweep = context.store.sweeps.get(id_for(request, id, named))
    require_owner(request, sweep.owner)
    return sweep


SweepDep = Annotated[SweepRecord, Depends(_sweep)]


@router.post(
    "",
    status_code=201,
    responses=documented(413, 507),
    openapi_extra=body_schema(SweepSpec, JSON, YAML),
)
def submit_sweep(
    context: ContextDep,
    caller: CallerDep,
    document: Document,
    response: Response,
    idempotency_key: IdempotencyKey,
) -> Sweep:
    """Queues an experiment for each setting and seed. If any is invalid, none is stored."""
    request = validate(SweepSpec, document)
    digest = hashlib.sha256(request.model_dump_json().encode()).hexdigest()
    sweep_ref = SweepRef(id=new_id(), max_concurrent=request.max_concurrent)
    variants = request.variants(find_source := cache(context.store.find_spec))
    for variant in variants:
        try:
            experiments.check_allowed(variant.specs[0], context)
        except InvalidInput as error:
            raise InvalidInput(locate(fault, variant.values) for fault in error.faults) from None
    settings = [Setting(values=variant.values, experiments=[]) for variant in variants]
    members = []
    # Seed by seed, so that early results cover the grid.
    for index in range(len(variants[0].specs)):
        for variant, setting in zip(variants, settings, strict=True):
            spec = variant.specs[index]
            submitted = variant.document | ({"seed": spec.seed} if request.seeds else {})
            record = Record(
                spec=spec,
                submitted_spec=submitted,
                owner=caller.name,
                command=context.command,
                sweep=sweep_ref,
            )
            members.append((record, variant.references))
            setting.experiments.append(record.id)
    sweep = SweepRecord(
        **sweep_ref.model_dump(),
        name=request.resolved_name(find_source),
        owner=caller.name,
        created_at=now(),
        settings=settings,
    )
    with initial_weights.pinning(context, members):
        sweep = context.store.sweeps.add(sweep, members, idempotency_key, digest)
    response.headers["Location"] = f"{router.prefix}/{sweep.id}"
    return get_sweep(context, sweep)


@router.get("")
def list_sweeps(
    context: ContextDep,
    only: ListFilter,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[SweepEntry]:
    """Lists sweeps, newest first, without their summaries."""
    return context.store.sweeps.newest(only, cursor, limit)


@router.get("/{id}", responses=documented(404))
def get_sweep(context: ContextDep, sweep: SweepDep) -> Sweep:
    """A sweep's state, and its settings ranked by the scores so far."""
    return sweep.public(context.store.sweeps.members(sweep))


@router.post("/{id}/cancel", responses=documented(404, 409, 507))
def cancel_sweep(context: ContextDep, caller: CallerDep, sweep: SweepDep) -> Sweep:
    """Cancels each of the sweep's experiments that has not ended."""
    event = caller.asked("cancel the sweep")
    records = context.store.request_for_all(sweep.experiments, RequestedAction.CANCEL, event=event)
    return sweep.public(records)


@router.delete("/{id}", status_code=204, responses=documented(404, 409, 507))
def delete_sweep(context: ContextDep, sweep: SweepDep) -> None:
    """Deletes the sweep and its experiments, or nothing if another experiment needs one."""
    context.store.request_for_all(sweep.experiments, RequestedAction.DELETE, context.has_checkpoint)
    context.store.sweeps.remove(sweep.id)
