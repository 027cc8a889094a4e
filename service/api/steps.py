"""The route by which outside simulators train a run, and score it."""

import asyncio
import time
from typing import TYPE_CHECKING, NamedTuple

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from replayforge.api_schema.acting import MAX_BATCH_STEPS
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.status import State
from replayforge.api_schema.stepping import StepReply, StepRequest
from replayforge.protocol.steps import Answer
from replayforge.service.api.act_request import at_step
from replayforge.service.api.context import ExperimentReference, find_record
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import one_or_many_schema, read_steps
from replayforge.service.api.step_relay import StepRelay
from replayforge.service.lifecycle.records import ENDED, Record, RequestedAction

if TYPE_CHECKING:
    from replayforge.service.api.step_checks import StepChecker

RECHECK_SECONDS = 0.5  # a record may be this old, since Redis itself refuses a stopped run's steps
_SMALL_BODY_BYTES = 32 * 1024  # takes no longer to check than to hand to a thread

router = APIRouter(prefix="/v1/experiments/{id}", tags=["Outside simulators"])


class OpenRun(NamedTuple):
    id: str
    checker: "StepChecker"
    read_at: float


@router.post(
    "/steps",
    response_model=StepReply | list[StepReply],
    responses=documented(401, 404, 409, 413, 422, 503),
    openapi_extra=one_or_many_schema(StepRequest, MAX_BATCH_STEPS),
)
async def take_steps(request: Request, id: ExperimentReference) -> JSONResponse:
    """Takes a step of a run with `env.external`, and gives the next action.

    A list of up to 1,000 steps, each of another episode, gives a list of replies. A repeated step
    gets the same reply, and counts once. After a 503 or a lost reply, send the same body again.
    A 409 means that the run is over.
    """
    body, run = await read_steps(request), await _open_run(request, id)
    relay: StepRelay | None = request.app.state.step_relay
    if relay is None:
        raise _try_again("no controller is running the experiment")
    is_small = len(body) < _SMALL_BODY_BYTES
    batch = run.checker.read(body) if is_small else await run_in_threadpool(run.checker.read, body)
    answers = await asyncio.gather(
        *(
            relay.ask(run.id, worker, [batch.steps[index] for index in indices])
            for worker, indices in batch.places.items()
        )
    )
    replies: list[dict[str, object]] = [{} for _ in batch.steps]
    for answer, indices in zip(answers, batch.places.values(), strict=True):
        _raise_refusal(answer, indices[answer.step_index] if batch.is_list else None)
        for index, action in zip(indices, answer.actions, strict=True):
            replies[index]["action"] = action
    return JSONResponse(replies if batch.is_list else replies[0])


async def _open_run(request: Request, reference: str) -> OpenRun:
    """Reading the record for every call would cost more than the call. A run is kept for one
    caller, since `find_record` has checked who that is."""
    runs: dict[tuple[str, str, str], OpenRun] = request.app.state.open_runs
    caller, now = request.state.caller, time.monotonic()
    key = caller.name, caller.role, reference
    for stale in [name for name, run in runs.items() if now - run.read_at > RECHECK_SECONDS]:
        del runs[stale]
    if key not in runs:
        runs[key] = await run_in_threadpool(_read_open_run, request, reference)
    return runs[key]


def _read_open_run(request: Request, reference: str) -> OpenRun:
    # Imported here, so that a command that takes no steps starts sooner.
    from replayforge.service.api.step_checks import StepChecker

    record = find_record(request, request.app.state.context, reference)
    return OpenRun(record.id, StepChecker(record.spec, _require_open(record)), time.monotonic())


def _require_open(record: Record) -> EnvironmentSpec:
    if not record.spec.env.external:
        raise HTTPException(409, "the experiment takes no steps, as env.external is not set")
    state = record.teardown.state if record.teardown else record.state
    if state in ENDED and record.requested_action != RequestedAction.RESUME:
        raise HTTPException(409, f"the run is over ({state}), and takes no more steps")
    if state in (State.QUEUED, State.SUSPENDED, *ENDED) or not record.environment:
        raise _try_again(f"the experiment is {record.state}, and takes no steps yet")
    return record.environment


def _raise_refusal(answer: Answer, index: int | None) -> None:
    match answer.refusal:
        case "invalid":
            error = invalid(answer.field, answer.message)
            raise at_step(index, error) if index is not None and answer.field else error
        case "over":
            raise HTTPException(409, "the run is over, and takes no more steps")
        case "busy":
            raise _try_again(answer.message or "the run is starting, or has just ended")


def _try_again(why: str) -> HTTPException:
    return HTTPException(503, f"{why}; try again", {"Retry-After": "1"})
