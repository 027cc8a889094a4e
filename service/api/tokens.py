"""Creating, listing and revoking named tokens."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path

from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.payloads import Page
from replayforge.api_schema.tokens import ADMIN, NewToken, TokenEntry, TokenRequest
from replayforge.service.api.access import CallerDep
from replayforge.service.api.context import ContextDep
from replayforge.service.api.errors import documented
from replayforge.service.api.inputs import JSON, YAML, Cursor, Document, Limit, body_schema
from replayforge.service.lifecycle.records import now

router = APIRouter(prefix="/v1/tokens", tags=["Tokens"], responses=documented(401, 422, 503))


@router.post(
    "",
    status_code=201,
    responses=documented(409, 413, 507),
    openapi_extra=body_schema(TokenRequest, JSON, YAML),
)
def create_token(context: ContextDep, caller: CallerDep, document: Document) -> NewToken:
    """Makes a token, and shows its secret this once. It owns all that its name has made."""
    request = validate(TokenRequest, document)
    _refuse_own_token(request.name)
    entry = TokenEntry(**dict(request), created_at=now(), created_by=caller.name)
    if not (token := context.store.tokens.add(entry)):
        raise HTTPException(409, f"a token is already named {request.name}; revoke it first")
    return token


@router.get("")
def list_tokens(context: ContextDep, cursor: Cursor = None, limit: Limit = 100) -> Page[TokenEntry]:
    """Lists the named tokens, newest first, without their secrets."""
    return context.store.tokens.newest(cursor, limit)


@router.delete("/{name}", status_code=204, responses=documented(404, 409, 507))
def revoke_token(context: ContextDep, name: Annotated[str, Path(pattern=r"^[^\x00]*$")]) -> None:
    """Refuses the token from its next request on. Its experiments go on."""
    _refuse_own_token(name)
    context.store.tokens.remove(name)


def _refuse_own_token(name: str) -> None:
    if name.lower() == ADMIN:
        raise HTTPException(
            409,
            f"{ADMIN} is the controller's own token; to change it, set REPLAYFORGE_TOKEN or delete "
            "the data folder's file `token`, and restart the controller",
        )
