"""Bodies and paging parameters. FastAPI's own body parser has no YAML and no size limit."""

import hashlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Header, HTTPException, Query, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from replayforge.api_schema.parsing.documents import MAX_DOCUMENT_BYTES, parse_document
from replayforge.api_schema.tokens import ADMIN
from replayforge.service.api.access import CallerDep
from replayforge.service.store.queries import Filter

MAX_STEP_BYTES = 16 * 1024 * 1024  # an observation may hold images
JSON, YAML = "application/json", "application/yaml"


def limited_body(request: Request, limit: int, advice: str = "") -> AsyncIterator[bytes]:
    """Streams the body. Raises 413 on its declared length, or as soon as it passes `limit`."""
    too_large = HTTPException(413, f"the body is larger than {limit} bytes{advice}")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large

    async def chunks() -> AsyncIterator[bytes]:
        size = 0
        async for chunk in request.stream():
            size += len(chunk)
            if size > limit:
                raise too_large
            yield chunk

    return chunks()


async def _read(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in limited_body(request, limit)])


async def _document_text(request: Request) -> bytes:
    return await _read(request, MAX_DOCUMENT_BYTES)


async def _document(request: Request) -> Any:
    """Any content type but JSON is read as YAML, since curl labels every body as a form."""
    body = request.state.document = await _document_text(request)  # for line numbers
    is_json = request.headers.get("content-type", "").lower().startswith(JSON)
    return await run_in_threadpool(parse_document, body, is_json) if body else None


async def read_steps(request: Request) -> bytes:
    return await _read(request, MAX_STEP_BYTES)


def body_schema(model: type[BaseModel], *media_types: str, required: bool = True) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    content = {media_type: {"schema": schema} for media_type in media_types}
    return {"requestBody": {"required": required, "content": content}}


def one_or_many_schema(model: type[BaseModel], most: int) -> dict[str, Any]:
    one = {"$ref": f"#/components/schemas/{model.__name__}"}
    schema = {"anyOf": [one, {"type": "array", "items": one, "maxItems": most}]}
    return {"requestBody": {"required": True, "content": {JSON: {"schema": schema}}}}


Document = Annotated[Any, Depends(_document)]
DocumentText = Annotated[bytes, Depends(_document_text)]
StepBody = Annotated[bytes, Depends(read_steps)]
Cursor = Annotated[
    int | None, Query(ge=0, lt=10**15, description="The previous page's `next_cursor`.")
]
Limit = Annotated[int, Query(ge=1, le=10_000, description="The most items on a page.")]


def _text(description: str) -> Any:
    return Query(pattern=r"^[^\x00]*$", max_length=1000, description=description)


async def _list_filter(
    caller: CallerDep,
    name: Annotated[str | None, _text("Only this name.")] = None,
    search: Annotated[
        str | None, _text("Only names that hold this text in any case, or ids that start with it.")
    ] = None,
    owner: Annotated[str | None, _text("Only this owner's.")] = None,
    mine: Annotated[bool, Query(description="Only the caller's own. Overrides `owner`.")] = False,
) -> Filter:
    return Filter(name, caller.name if mine else owner, search)


async def _idempotency_key(
    caller: CallerDep,
    idempotency_key: Annotated[
        str | None,
        Header(
            min_length=1,
            max_length=255,
            description="A request that repeats a key of the same owner returns the first result.",
        ),
    ] = None,
) -> str | None:
    """Each owner has keys of their own. The controller's token keeps them as given."""
    if idempotency_key is None or caller.name == ADMIN:
        return idempotency_key
    return hashlib.sha256(f"{caller.name} {idempotency_key}".encode()).hexdigest()


ListFilter = Annotated[Filter, Depends(_list_filter)]
IdempotencyKey = Annotated[str | None, Depends(_idempotency_key)]
