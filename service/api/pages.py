"""Serves the web page, and the API's reference."""

import re
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.staticfiles import StaticFiles

_FOLDER = Path(__file__).parents[1] / "web"
_FILES = StaticFiles(directory=_FOLDER)
_LOCKED = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
# With Trusted Types and no policy for them, the browser refuses to parse any string as HTML.
_PAGE_POLICY = (
    f"{_LOCKED}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# The reference shares the page's origin, so it may load only these files, which it pins by hash.
_SWAGGER = " ".join(re.findall(r'"(https://[^"]+)"', (_FOLDER / "reference.html").read_text()))
_REFERENCE_POLICY = (
    f"{_LOCKED}; script-src 'self' {_SWAGGER}; style-src {_SWAGGER}; img-src 'self' data:; "
    "connect-src 'self'"
)

router = APIRouter(include_in_schema=False)
_page = partial(router.api_route, methods=["GET", "HEAD"])


@_page("/")
async def get_page(request: Request) -> Response:
    return await _file(request, "index.html", _PAGE_POLICY)


@_page("/web/{file:path}")
async def get_page_file(request: Request, file: str) -> Response:
    return await _file(request, file, _LOCKED)


@_page("/docs")
async def get_reference(request: Request) -> Response:
    return await _file(request, "reference.html", _REFERENCE_POLICY)


@_page("/openapi.json")
def get_openapi(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


async def _file(request: Request, name: str, policy: str) -> Response:
    """A browser asks again at each load, so that it never mixes two releases' files."""
    response = await _FILES.get_response(name, request.scope)
    response.headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-cache"})
    return response
