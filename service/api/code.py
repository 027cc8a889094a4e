"""Uploading and downloading snapshots of users' code."""

import asyncio
import tempfile
import threading
from typing import IO, Annotated

from fastapi import APIRouter, HTTPException, Path, Request, Response
from pydantic import BaseModel, Field

from replayforge.api_schema.base import CODE_ID_PATTERN
from replayforge.api_schema.parsing.problems import invalid
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.code_zip import MAX_ZIP_BYTES, CodeTooLarge, CodeZip, InvalidCode
from replayforge.service.api.allowed_modules import check_modules
from replayforge.service.api.context import Context, ContextDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import limited_body

_ZIP = "application/zip"
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_UPLOAD = {_ZIP: _BYTES, "application/octet-stream": _BYTES}
_ONE_IN_MEMORY = threading.Lock()

router = APIRouter(prefix="/v1/code", tags=["Code"], responses=documented(401, 422, 503))


class Code(BaseModel):
    id: str = Field(description="For a spec's `code`. The same files always give the same id.")
    files: int = Field(description="How many files the snapshot has.")


@router.post(
    "",
    status_code=201,
    responses=documented(413, 507),
    openapi_extra={"requestBody": {"required": True, "content": _UPLOAD}},
)
async def upload_code(context: ContextDep, request: Request, response: Response) -> Code:
    """Stores a zip of a folder's contents, for workers to import from. Refused with 403 unless
    the controller has `REPLAYFORGE_ALLOW_CODE=true`."""
    _require_allowed(context)
    with tempfile.TemporaryFile() as file:
        async for chunk in limited_body(request, MAX_ZIP_BYTES, ", the limit for a zip of code"):
            await asyncio.to_thread(file.write, chunk)
        code = await asyncio.to_thread(_store, context, file)
    response.headers["Location"] = f"{router.prefix}/{code.id}"
    return code


@router.get(
    "/{id}", response_class=Response, responses={200: {"content": {_ZIP: _BYTES}}} | documented(404)
)
def download_code(
    context: ContextDep,
    id: Annotated[str, Path(pattern=f"^{CODE_ID_PATTERN}$", description="A spec's `code`.")],
) -> Response:
    """A snapshot's zip, for members and admins."""
    _require_allowed(context)
    try:
        content = context.code.read(id)
    except FileNotFoundError:
        raise HTTPException(404, f"no code has the id {id}") from None
    disposition = f'attachment; filename="code-{id[:12]}.zip"'
    return Response(content, media_type=_ZIP, headers={"Content-Disposition": disposition})


def check_imports(spec: ExperimentSpec, context: Context) -> None:
    """Refuses a spec that would run code which the operator has not allowed."""
    uploaded = None
    if spec.code:
        if spec.code not in context.settings.own_code:
            _require_allowed(context)
        uploaded = context.code.claim(spec.code)
    check_modules(spec.imported_modules(), context.settings.allowed_modules, uploaded=uploaded)


def _require_allowed(context: Context) -> None:
    if not context.settings.allow_code:
        raise HTTPException(
            403,
            "this controller takes no uploaded code. Its operator can allow it with "
            "REPLAYFORGE_ALLOW_CODE=true, which lets every member run any program with the "
            "workers' rights",
        )


def _store(context: Context, file: IO[bytes]) -> Code:
    with _ONE_IN_MEMORY:
        file.seek(0)
        try:
            code = CodeZip(file.read())
            context.code.add(code)
        except CodeTooLarge as error:
            raise HTTPException(413, str(error)) from None
        except InvalidCode as error:
            raise invalid("", str(error)) from None
        return Code(id=code.id, files=len(code.names))
