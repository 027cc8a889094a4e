"""Turns every error into an RFC 9457 problem document."""

import errno
import json
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from replayforge.api_schema.parsing.documents import with_lines
from replayforge.api_schema.parsing.problems import Fault, InvalidInput, Problem
from replayforge.protocol.storage import ArtifactsUnavailable
from replayforge.service.store.datasets import UnknownDataset
from replayforge.service.store.outages import explain, is_disk_full, is_outage
from replayforge.service.store.references import InUse
from replayforge.service.store.store import UnknownExperiment
from replayforge.service.store.sweeps import UnknownSweep
from replayforge.service.store.tokens import UnknownToken

MEDIA_TYPE = "application/problem+json"
_MEANINGS = {
    401: "The token is missing, wrong or revoked.",
    403: "The token's role does not allow the request, or another member owns the thing.",
    404: "There is no such experiment, sweep, dataset or token.",
    408: "The upload took too long.",
    409: "The experiment's state does not allow the request, or several share the name.",
    413: "The body is too large.",
    422: "The input is invalid; `errors` names the fields.",
    503: "The database, Redis or the artifacts do not answer. Try again later.",
    507: "A disk is full. Nothing was changed.",
}
_DISK_FULL = "is full, so nothing was changed; free some space, and try again"

logger = logging.getLogger(__name__)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    title = HTTPStatus(status).phrase
    document = Problem(title=title, status=status, detail=detail, errors=list(faults))
    return Response(json.dumps(document.model_dump(exclude_none=True)), status, headers, MEDIA_TYPE)


def to_problem(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case UnknownExperiment() | UnknownDataset() | UnknownSweep() | UnknownToken():
            return problem(404, str(error))
        case InUse():
            return problem(409, str(error))
        case InvalidInput():
            faults = with_lines(error.faults, getattr(request.state, "document", b""))
            return problem(422, str(InvalidInput(faults)), faults)
        case RequestValidationError():
            faults = [Fault(field=str(e["loc"][1]), message=e["msg"]) for e in error.errors()]
            return problem(422, str(InvalidInput(faults)), faults)
        case ClientDisconnect():
            return problem(400, "the body was cut short")
        case SQLAlchemyError() if is_disk_full(error):
            return problem(507, f"the database's disk {_DISK_FULL}")
        case SQLAlchemyError() if is_outage(error):
            logger.warning("The database does not answer: %s", explain(error))
            return problem(503, "the database does not answer; the controller's log has the cause")
        case ArtifactsUnavailable():
            logger.warning("The artifacts' store does not answer: %s", error)
            return problem(503, "the artifacts do not answer; the controller's log has the cause")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return problem(507, f"the disk of the data folder or the artifacts {_DISK_FULL}")
        case SQLAlchemyError() | OSError():  # the server itself logs other exceptions
            logger.error("A request failed", exc_info=error)
    return problem(500, "the controller failed; its log has the cause")


def handle_errors(app: FastAPI) -> None:
    unknowns = UnknownExperiment, UnknownDataset, UnknownSweep, UnknownToken
    refusals = HTTPException, InUse, InvalidInput, RequestValidationError
    failures = ClientDisconnect, SQLAlchemyError, ArtifactsUnavailable, OSError, Exception
    for kind in (*unknowns, *refusals, *failures):
        app.add_exception_handler(kind, to_problem)
