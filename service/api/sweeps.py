"""Submitting a grid of experiments or a search, and reading, cancelling or deleting it as one."""

import hashlib
from functools import cache
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response

from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.references import References
from replayforge.api_schema.status import State
from replayforge.api_schema.sweeps import Sweep, SweepEntry, SweepSpec
from replayforge.api_schema.variants import Variant, shared_ranking
from replayforge.service.api import experiments, initial_weights
from replayforge.service.api.access import CallerDep, require_owner
from replayforge.service.api.context import Context, ContextDep, id_for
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
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.lifecycle.records import Record, new_id, now
from replayforge.service.lifecycle.search_records import SearchRecord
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
        return context.store.sweeps.ids(Filter(name, owner), MAX_LISTED_IDS)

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
    """Queues a search, or an experiment for each setting and seed of a grid.

    If any setting of the grid, or any corner of the search's space, is invalid, nothing is stored.
    """
    request = validate(SweepSpec, document)
    submitted = request.model_dump_json(exclude=None if request.search else {"search"})
    variants, find_source = checked_variants(request, context), context.store.find_spec
    sweep = SweepRecord(
        id=new_id(),
        name=request.resolved_name(find_source),
        owner=caller.name,
        max_concurrent=request.max_concurrent,
        created_at=now(),
    )
    if ranking := shared_ranking(variants):
        sweep.metric, sweep.direction = ranking
    members = []
    if request.search:
        space = request.resolved_space(cache(find_source))
        sweep.search = SearchRecord.asked_for(request, space, variants, context.command)
    else:
        members = _add_grid(sweep, variants, bool(request.seeds), context)
    digest = hashlib.sha256(submitted.encode()).hexdigest()
    with initial_weights.pinning(context, members):
        sweep = context.store.sweeps.add(sweep, members, idempotency_key, digest)
    response.headers["Location"] = f"{router.prefix}/{sweep.id}"
    return get_sweep(context, sweep)


def checked_variants(request: SweepSpec, context: Context) -> list[Variant]:
    """The points of the grid, or the corners of the space, if this controller may run them all."""
    variants = request.variants(cache(context.store.find_spec))
    for variant in variants:
        with request.template().locating(variant.values):
            experiments.check_allowed(variant.specs[0], context)
    return variants


def _add_grid(
    sweep: SweepRecord, variants: list[Variant], has_seeds: bool, context: Context
) -> list[tuple[Record, References]]:
    """Returns the experiments seed by seed, so that early results cover the grid."""
    sweep.settings = [Setting(values=variant.values, experiments=[]) for variant in variants]
    members = []
    for index in range(len(variants[0].specs)):
        for variant, setting in zip(variants, sweep.settings, strict=True):
            spec = variant.specs[index]
            record = Record(
                spec=spec,
                submitted_spec=variant.document | ({"seed": spec.seed} if has_seeds else {}),
                owner=sweep.owner,
                command=context.command,
                sweep=sweep.ref,
            )
            members.append((record, variant.references))
            setting.experiments.append(record.id)
    return members


@router.get("")
def list_sweeps(
    context: ContextDep,
    only: ListFilter,
    state: Annotated[list[State] | None, Query(description="Any of these states.")] = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[SweepEntry]:
    """Lists sweeps, newest first, with their states and best scores but no summaries."""
    return context.store.sweeps.newest(state or [], only, cursor, limit)


@router.get("/{id}", responses=documented(404))
def get_sweep(context: ContextDep, sweep: SweepDep) -> Sweep:
    """A sweep's state, its settings ranked by the scores so far, and a search's trials."""
    return context.store.sweeps.describe(sweep.id)


@router.post("/{id}/cancel", responses=documented(404, 409, 507))
def cancel_sweep(context: ContextDep, caller: CallerDep, sweep: SweepDep) -> Sweep:
    """Cancels each of the sweep's experiments that has not ended. A search makes no more."""
    context.store.cancel_sweep(sweep.id, caller.asked("cancel the sweep"))
    return get_sweep(context, sweep)


@router.delete("/{id}", status_code=204, responses=documented(404, 409, 507))
def delete_sweep(context: ContextDep, sweep: SweepDep) -> None:
    """Deletes the sweep and its experiments, or nothing if another experiment needs one."""
    context.store.delete_sweep(sweep.id, context.has_checkpoint)
    WorkerFiles(context.settings.data_dir).remove(sweep.id)
