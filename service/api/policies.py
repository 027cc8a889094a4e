"""Listing, downloading and asking an experiment's policies."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, get_args
from zipfile import BadZipFile

from fastapi import APIRouter, HTTPException, Query, Response

from replayforge._api_schema.bodies import ActReply, ActRequest, Checkpoint, Page
from replayforge._api_schema.problems import invalid, validate
from replayforge._exchange.artifacts import BEST_CHECKPOINT, Artifacts, PolicyChoice
from replayforge._service.api.context import ContextDep, RecordDep
from replayforge._service.api.errors import documented
from replayforge._service.api.inputs import JSON, StepDocument, body_schema
from replayforge._service.records import Record

if TYPE_CHECKING:
    from replayforge._policy.policy import Policy

Choice = Annotated[PolicyChoice, Query(description="The best-scoring policy, or the newest.")]

router = APIRouter(
    prefix="/v1/experiments/{id}", tags=["Policies"], responses=documented(401, 404, 422, 503)
)


class _Zip(Response):
    media_type = "application/zip"


@router.get("/checkpoints")
def list_checkpoints(context: ContextDep, record: RecordDep) -> Page[Checkpoint]:
    """The policies, the best policy's checkpoint, and then the latest ones, oldest first."""
    artifacts = context.artifacts(record)
    files = {artifacts.policy(choice): "policy" for choice in get_args(PolicyChoice)}
    files[BEST_CHECKPOINT] = "best_checkpoint"
    files |= dict.fromkeys(artifacts.checkpoints(), "checkpoint")
    items = []
    for file, kind in files.items():
        with suppress(FileNotFoundError, BadZipFile):  # not written yet, pruned or damaged
            manifest = artifacts.manifest(file)
            fields = manifest.position.model_dump() | {
                "kind": kind,
                "name": PurePosixPath(file).stem,
                "mean_return": manifest.score and manifest.score.mean_return,
            }
            items.append(Checkpoint.model_validate(fields))
    return Page(items=items)


@router.get("/policy", response_class=_Zip, responses=documented(409))
def get_policy(context: ContextDep, record: RecordDep, checkpoint: Choice = "best") -> _Zip:
    """A zip that acts on its own: open it with `replayforge.load_policy`."""
    with _existing(record, checkpoint):
        content = context.artifacts(record).read(Artifacts.policy(checkpoint))
    disposition = f'attachment; filename="{record.id}-{checkpoint}.zip"'
    return _Zip(content, headers={"Content-Disposition": disposition})


@router.post("/act", responses=documented(409, 413), openapi_extra=body_schema(ActRequest, JSON))
def act(
    context: ContextDep, record: RecordDep, document: StepDocument, checkpoint: Choice = "best"
) -> ActReply:
    """The policy's action for one observation, without exploration."""
    # Imported here, so that a command that never acts starts sooner.
    from replayforge._policy.codec import InputError
    from replayforge._policy.policy import answer_for

    step = validate(ActRequest, document)
    file = Artifacts.policy(checkpoint)
    with _existing(record, checkpoint):
        policy = _current(context.artifacts(record), record.id, file)
    try:
        answer = answer_for(policy, step.observation, step.state, step.action_mask, step.reward)
    except InputError as error:
        raise invalid(error.field, str(error).removeprefix(f"{error.field} ")) from None
    action = answer.action if isinstance(answer.action, int) else answer.action.tolist()
    return ActReply(**answer._replace(action=action)._asdict())


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    fingerprint: str | None = None
    policy: "Policy | None" = None


@lru_cache(maxsize=4)
def _slot(experiment_id: str, file: str) -> _Slot:
    return _Slot()


def _current(artifacts: Artifacts, experiment_id: str, file: str) -> "Policy":
    """Loads each version once and keeps only the newest, since one may hold a whole process."""
    from replayforge._policy.policy import Policy

    fingerprint, slot = artifacts.fingerprint(file), _slot(experiment_id, file)
    with slot.lock:
        if slot.policy is None or slot.fingerprint != fingerprint:
            slot.policy, slot.fingerprint = Policy(artifacts.read(file)), fingerprint
        return slot.policy


@contextmanager
def _existing(record: Record, choice: PolicyChoice) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        detail = f"the experiment is {record.state}, and has no {choice} policy so far"
        raise HTTPException(409, detail) from None
