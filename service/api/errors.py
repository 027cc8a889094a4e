"""Every error leaves as an RFC 9457 problem document."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from replayforge._api_schema.problems import Fault, InvalidInput, Problem
from replayforge._service.store.store import UnknownExperiment

MEDIA_TYPE = "application/problem+json"
_MEANINGS = {
    401: "The token is missing or wrong.",
    404: "There is no such experiment.",
    409: "The experiment's state does not allow this.",
    413: "The body is too large.",
    422: "The input is invalid; `errors` names the fields.",
    503: "The database or Redis does not answer.",
}


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    title = HTTPStatus(status).phrase
    document = Problem(title=title, status=status, detail=detail, errors=list(faults))
    return Response(json.dumps(document.model_dump()), status, headers, MEDIA_TYPE)


def _to_problem(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case UnknownExperiment():
            return problem(404, str(error))
        case InvalidInput():
            return problem(422, str(error), error.faults)
        case RequestValidationError():
            faults = [Fault(field=str(e["loc"][1]), message=e["msg"]) for e in error.errors()]
            return _to_problem(_, InvalidInput(faults))
        case ClientDisconnect():
            return problem(400, "the body was cut short")
    return problem(500, "the controller failed; its log has the cause")


def handle_errors(app: FastAPI) -> None:
    expected = HTTPException, UnknownExperiment, InvalidInput, RequestValidationError
    for kind in (*expected, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _to_problem)
