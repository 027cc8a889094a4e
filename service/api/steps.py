"""The route by which outside simulators train a run, and score it."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import JSONResponse

from replayforge.api_schema.acting import MAX_BATCH_STEPS
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.status import Role, State
from replayforge.api_schema.stepping import StepReply, StepRequest
from replayforge.protocol.steps import Answer, Step
from replayforge.service.api.act_request import naming_step, parse_steps
from replayforge.service.api.context import RecordDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import StepBody, one_or_many_schema
from replayforge.service.api.step_relay import StepRelay
from replayforge.service.lifecycle.records import ENDED, Record, RequestedAction

if TYPE_CHECKING:
    from replayforge.policy.masks import MaskEncoder

_MAX_INFO_NUMBER = 1e38
_OVER = "the run is over, and takes no more steps"

router = APIRouter(prefix="/v1/experiments/{id}", tags=["Outside simulators"])


class _Batch(NamedTuple):
    experiment_id: str
    steps: list[Step]
    places: dict[str, list[int]]  # by worker, the indices of its steps
    is_list: bool


def _batch(record: RecordDep, body: StepBody) -> _Batch:
    """Checks all that needs no worker, so that a bad step never reaches one."""
    environment = _require_open(record)
    parsed = parse_steps(StepRequest, body, environment, bool(record.spec.env.ignore_observations))
    requests = parsed if isinstance(parsed, list) else [parsed]
    encoder, steps, places, seen = (
        _StepEncoder(environment, record.spec.evaluation.info),
        [],
        defaultdict(list),
        set(),
    )
    for index, request in enumerate(requests):
        with naming_step(index if isinstance(parsed, list) else None):
            if request.episode in seen:
                raise invalid("episode", "is twice in the list, which takes one step of each")
            seen.add(request.episode)
            steps.append(encoder.encode(request))
        rank = zlib.crc32(request.episode.encode()) % record.spec.actors.count
        worker = f"{Role.EVALUATOR}-0" if request.evaluation else f"{Role.ACTOR}-{rank}"
        places[worker].append(index)
    return _Batch(record.id, steps, places, isinstance(parsed, list))


@router.post(
    "/steps",
    response_model=StepReply | list[StepReply],
    responses=documented(401, 404, 409, 413, 422, 503),
    openapi_extra=one_or_many_schema(StepRequest, MAX_BATCH_STEPS),
)
async def take_steps(request: Request, batch: Annotated[_Batch, Depends(_batch)]) -> JSONResponse:
    """Takes a step of a run with `env.external`, and gives the next action.

    A list of up to 1,000 steps, each of another episode, gives a list of replies. A repeated step
    gets the same reply, and counts once. After a 503 or a lost reply, send the same body again.
    A 409 means that the run is over.
    """
    relay: StepRelay | None = request.app.state.step_relay
    if relay is None:
        raise _try_again("no controller is running the experiment")
    answers = await asyncio.gather(
        *(
            relay.ask(batch.experiment_id, worker, [batch.steps[index] for index in indices])
            for worker, indices in batch.places.items()
        )
    )
    replies: list[dict[str, object]] = [{} for _ in batch.steps]
    for answer, indices in zip(answers, batch.places.values(), strict=True):
        with naming_step(indices[answer.step_index] if batch.is_list else None):
            _raise_refusal(answer)
        for index, action in zip(indices, answer.actions, strict=True):
            replies[index]["action"] = action
    return JSONResponse(replies if batch.is_list else replies[0])


def _require_open(record: Record) -> EnvironmentSpec:
    if not record.spec.env.external:
        raise HTTPException(409, "the experiment takes no steps, as env.external is not set")
    state = record.teardown.state if record.teardown else record.state
    if state in ENDED and record.requested_action != RequestedAction.RESUME:
        raise HTTPException(409, f"the run is over ({state}), and takes no more steps")
    if state in (State.QUEUED, State.SUSPENDED, *ENDED) or not record.environment:
        raise _try_again(f"the experiment is {record.state}, and takes no steps yet")
    return record.environment


def _raise_refusal(answer: Answer) -> None:
    match answer.refusal:
        case "invalid":
            raise invalid(answer.field, answer.message)
        case "over":
            raise HTTPException(409, _OVER)
        case "busy":
            raise _try_again(answer.message or "the run is starting")


def _try_again(why: str) -> HTTPException:
    return HTTPException(503, f"{why}; try again", {"Retry-After": "1"})


class _StepEncoder:
    def __init__(self, environment: EnvironmentSpec, info_keys: Iterable[str]) -> None:
        # Imported here, so that a command that takes no steps starts sooner.
        from replayforge.policy import codec, masks

        self._environment, self._input_error = environment, codec.InputError
        self._info_keys = [*info_keys, "is_success", "success"]
        self._encode = codec.observation_encoder(environment)
        self._encode_terminal = codec.observation_encoder(environment, is_terminal=True)
        self._masks: MaskEncoder = masks.MaskEncoder(environment)

    def encode(self, request: StepRequest) -> Step:
        encode = self._encode_terminal if request.terminated else self._encode
        try:
            observation, mask = encode(request.observation), self._mask(request)
        except self._input_error as error:
            raise invalid(error.field, error.problem) from None
        return Step(
            episode=request.episode,
            step=request.step,
            observation=observation,
            mask=mask,
            reward=request.reward or 0.0 if request.step else 0.0,
            terminated=bool(request.terminated),
            ended=bool(request.terminated or request.truncated),
            info=_numbers_in(request.info, self._info_keys) if request.info else {},
        )

    def _mask(self, request: StepRequest) -> bytes | None:
        """No action follows a last step, so its mask may be absent or allow nothing."""
        if request.action_mask is not None and not self._environment.mask_source:
            is_off = self._environment.actions.maskable
            why = "agent.action_masks is off" if is_off else "the action has no choices"
            raise invalid("action_mask", f"cannot be used, since {why}")
        has_ended = request.terminated or request.truncated
        read = self._masks.encode if has_ended else self._masks.encode_for_acting
        mask = read(request.observation, request.action_mask)
        return None if mask is None else mask.tobytes()


def _numbers_in(info: dict[str, Any], keys: Iterable[str]) -> dict[str, float]:
    """Those of the keys that hold a finite number. `costs.fuel` may be `fuel` within `costs`."""
    numbers = {}
    for key in keys:
        value: Any = info
        for part in [key] if key in info else key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if isinstance(value, int | float) and abs(value) < _MAX_INFO_NUMBER:
            numbers[key] = float(value)
    return numbers
