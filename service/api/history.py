"""The routes for an experiment's curves, events and logs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from replayforge.analysis.curve_files import EVENT_FILE, Curves, as_csv, as_events
from replayforge.api_schema.base import MAX_COUNT
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.status import CurvePoint, Event
from replayforge.service.api.access import Caller, CallerDep
from replayforge.service.api.context import Context, ContextDep, RecordDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import Cursor, Limit
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.lifecycle.records import UNDER_WAY, Record
from replayforge.service.store.store import UnknownExperiment

_FOLLOW_SECONDS = 0.3
_LINES_PER_CHUNK = 1000

router = APIRouter(
    prefix="/v1/experiments/{id}", tags=["History"], responses=documented(401, 404, 422, 503)
)


class _TextStream(StreamingResponse):
    media_type = "text/plain"


class _Csv(Response):
    media_type = "text/csv"


class _Binary(Response):
    media_type = "application/octet-stream"


@router.get("/metrics")
def list_metrics(
    context: ContextDep,
    record: RecordDep,
    kind: Annotated[
        Literal["training", "evaluation"] | None, Query(description="Only this kind of point.")
    ] = None,
    cursor: Cursor = None,
    limit: Limit = 1000,
) -> Page[CurvePoint]:
    """Learning curves, in the order measured. Evaluations are the points with `eval_return`, or
    in a run with no environment `estimated_return`."""
    is_score = None if kind is None else kind == "evaluation"
    return context.store.points(record.id, cursor, limit, is_score)


@router.get("/metrics.csv", response_class=_Csv)
def download_csv(context: ContextDep, record: RecordDep) -> _Csv:
    """All the curves, with a row for each point. No cell can pass for a spreadsheet formula."""
    return _Csv(as_csv([_curves(context, record)]), headers=_attachment(f"{record.id}.csv"))


@router.get("/metrics.tfevents", response_class=_Binary)
def download_events(context: ContextDep, record: RecordDep) -> _Binary:
    """All the curves, for TensorBoard, which reads any file with `tfevents` in its name."""
    return _Binary(as_events(_curves(context, record)), headers=_attachment(EVENT_FILE))


@router.get("/events")
def list_events(
    context: ContextDep, record: RecordDep, cursor: Cursor = None, limit: Limit = 1000
) -> Page[Event]:
    """What happened to the experiment and why, oldest first."""
    return context.store.events(record.id, cursor, limit)


@router.get("/logs", response_class=_TextStream)
def get_logs(
    context: ContextDep,
    caller: CallerDep,
    record: RecordDep,
    worker: Annotated[
        str | None, Query(description="Only this role or worker.", examples=["learner", "actor-0"])
    ] = None,
    follow: Annotated[bool, Query(description="Keep sending while the run is under way.")] = False,
    tail_bytes: Annotated[
        int | None,
        Query(ge=1, le=2**30, description="Only about this much in all, from the logs' ends."),
    ] = None,
) -> _TextStream:
    """The workers' output. Each line begins with its worker's name."""

    def is_wanted(name: str) -> bool:
        return worker in (None, name, name.rpartition("-")[0])

    files = WorkerFiles(context.settings.data_dir)
    offsets = files.tail_offsets(record.id, is_wanted, tail_bytes) if tail_bytes else {}
    return _TextStream(_log_chunks(context, caller, record.id, is_wanted, offsets, follow))


def _curves(context: Context, record: Record) -> Curves:
    return Curves(record.public(), context.store.points(record.id, None, MAX_COUNT).items)


def _attachment(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file_name}"'}


async def _log_chunks(
    context: Context,
    caller: Caller,
    experiment_id: str,
    is_wanted: Callable[[str], bool],
    offsets: dict[str, int],
    follow: bool,
) -> AsyncIterator[str]:
    while not await run_in_threadpool(caller.is_revoked):
        # Asked before reading, so that the last lines are not missed.
        is_following = follow and await run_in_threadpool(_is_under_way, context, experiment_id)
        lines = (
            f"{name} | {line}\n"
            for name, line in context.backend.logs(experiment_id, offsets)
            if is_wanted(name)
        )
        while chunk := await run_in_threadpool("".join, islice(lines, _LINES_PER_CHUNK)):
            yield chunk
        if not is_following:
            return
        await asyncio.sleep(_FOLLOW_SECONDS)


def _is_under_way(context: Context, experiment_id: str) -> bool:
    try:
        return context.store.get(experiment_id).state in UNDER_WAY
    except UnknownExperiment:
        return False
