"""The routes that list checkpoints, download a policy, and ask a policy for an action."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args
from zipfile import BadZipFile

from fastapi import APIRouter, HTTPException, Query, Response
from starlette.concurrency import run_in_threadpool

from replayforge.api_schema.acting import MAX_BATCH_STEPS, ActReply, ActRequest
from replayforge.api_schema.parsing.problems import InvalidInput, invalid
from replayforge.api_schema.payloads import Checkpoint, CheckpointKind, Page
from replayforge.protocol.artifacts import BEST_CHECKPOINT, Artifacts, PolicyChoice, unpack_stored
from replayforge.service.api import damaged_files
from replayforge.service.api.act_request import at_step, parse_steps
from replayforge.service.api.context import Context, ContextDep, RecordDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import StepBody, one_or_many_schema
from replayforge.service.api.onnx_exports import OnnxExportsDep
from replayforge.service.lifecycle.records import Record

if TYPE_CHECKING:
    from replayforge.policy.policy import Policy

Choice = Annotated[PolicyChoice, Query(description="The best-scoring policy, or the newest.")]
Format = Annotated[Literal["zip", "onnx"], Query(description="The kind of file.")]
_ONNX = "application/octet-stream"  # ONNX has no media type of its own
_ONNX_REPLY: dict[int | str, dict[str, Any]] = {200: {"content": {_ONNX: {}}}}
_ACT_BODY = one_or_many_schema(ActRequest, MAX_BATCH_STEPS)

router = APIRouter(
    prefix="/v1/experiments/{id}", tags=["Policies"], responses=documented(401, 404, 422, 503)
)


class _Zip(Response):
    media_type = "application/zip"


@router.get("/checkpoints")
def list_checkpoints(context: ContextDep, record: RecordDep) -> Page[Checkpoint]:
    """The policies, the best policy's checkpoint, and then the latest ones, oldest first.

    A damaged file is left out.
    """
    artifacts, metric = context.artifacts(record), record.spec.evaluation.metric
    files: dict[CheckpointKind, list[str]] = {
        "policy": [artifacts.policy(choice) for choice in get_args(PolicyChoice)],
        "best_checkpoint": [BEST_CHECKPOINT],
        "checkpoint": artifacts.checkpoints(),
    }
    items = [
        Checkpoint(
            **manifest.position.model_dump(),
            kind=kind,
            name=PurePosixPath(file).stem,
            mean_return=manifest.score.mean_return if manifest.score else None,
            score=manifest.score.measure(metric) if manifest.score else None,
        )
        for kind in files
        for file in files[kind]
        if (manifest := artifacts.intact_manifest(file))
    ]
    return Page(items=items)


@router.get("/policy", response_class=_Zip, responses=_ONNX_REPLY | documented(409))
async def get_policy(
    context: ContextDep,
    record: RecordDep,
    exports: OnnxExportsDep,
    checkpoint: Choice = "best",
    format: Format = "zip",
) -> Response:
    """The policy as a self-contained zip for `replayforge.load_policy`, or as one ONNX file.

    The conversion to ONNX takes some seconds. A policy that has no ONNX form gets a 422.
    """
    content = await run_in_threadpool(_download, context, record, checkpoint)
    headers = {"Content-Disposition": f'attachment; filename="{record.id}-{checkpoint}.{format}"'}
    if format == "onnx":
        return Response(await exports.convert(content), headers=headers, media_type=_ONNX)
    return _Zip(content, headers=headers)


def _download(context: Context, record: Record, choice: PolicyChoice) -> bytes:
    artifacts = context.artifacts(record)
    with _explaining_damage(record, artifacts, choice):
        return _read(artifacts, artifacts.policy(choice))


@router.post("/act", responses=documented(409, 413), openapi_extra=_ACT_BODY)
def act(
    context: ContextDep, record: RecordDep, body: StepBody, checkpoint: Choice = "best"
) -> ActReply | list[ActReply]:
    """The policy's action for one observation, without exploration.

    A list of up to 1,000 steps gives a list of replies, all from the same policy.
    """
    # Imported here, so that a command that never acts starts sooner.
    from replayforge.policy.policy import environment_of

    artifacts = context.artifacts(record)
    with _explaining_damage(record, artifacts, checkpoint):
        policy = _load_policy(artifacts, record.id, artifacts.policy(checkpoint))
    ignores_keys = bool(record.spec.env.ignore_observations)
    steps = parse_steps(ActRequest, body, environment_of(policy), ignores_keys)
    if isinstance(steps, ActRequest):
        return reply_to(policy, steps)
    replies = []
    for index, step in enumerate(steps):
        try:
            replies.append(reply_to(policy, step))
        except InvalidInput as error:
            raise at_step(index, error) from None
    return replies


def reply_to(policy: "Policy", step: ActRequest) -> ActReply:
    from replayforge.policy.codec import InputError
    from replayforge.policy.policy import act_with_values, environment_of

    try:
        answer = act_with_values(
            policy, step.observation, step.state, step.action_mask, step.reward
        )
    except InputError as error:
        raise invalid(error.field, error.problem) from None
    action = environment_of(policy).actions.to_json(answer.action)
    return ActReply(**answer._replace(action=action)._asdict())


@dataclass
class _CachedPolicy:
    lock: threading.Lock = field(default_factory=threading.Lock)
    fingerprint: str | None = None
    policy: "Policy | None" = None


@lru_cache(maxsize=4)
def _cache_entry(experiment_id: str, file: str) -> _CachedPolicy:
    return _CachedPolicy()


def _load_policy(artifacts: Artifacts, experiment_id: str, file: str) -> "Policy":
    """Caches only the newest version of a policy, since each may own a child process."""
    from replayforge.policy.policy import Policy

    fingerprint, entry = artifacts.fingerprint(file), _cache_entry(experiment_id, file)
    with entry.lock:
        if entry.policy is None or entry.fingerprint != fingerprint:
            entry.policy, entry.fingerprint = Policy(_read(artifacts, file)), fingerprint
        return entry.policy


def _read(artifacts: Artifacts, file: str) -> bytes:
    content = artifacts.read(file)
    unpack_stored(content, file)
    return content


@contextmanager
def _explaining_damage(
    record: Record, artifacts: Artifacts, choice: PolicyChoice
) -> Iterator[None]:
    """Turns a missing or damaged policy into a 409 that says what to do."""
    try:
        yield
    except (FileNotFoundError, BadZipFile) as error:
        condition = "damaged" if isinstance(error, BadZipFile) else "missing"
        if condition == "missing" and not damaged_files.was_written(record, artifacts, choice):
            detail = f"the experiment is {record.state}, and has no {choice} policy so far"
        else:
            advice = damaged_files.advice(record, artifacts, choice)
            detail = (
                f"{artifacts.policy(choice)} of experiment {record.id} is {condition}; {advice}"
            )
        raise HTTPException(409, detail) from None
