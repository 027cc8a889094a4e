"""Who may call which route. A route that has no rule here is refused to everyone."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Request

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.status import Event
from replayforge.api_schema.tokens import TokenRole
from replayforge.service.lifecycle.records import now


class Caller(NamedTuple):
    name: str
    role: TokenRole
    is_revoked: Callable[[], bool] = lambda: False  # for a reply that goes on and on
    token_digest: str | None = None  # None for a browser's session

    def asked(self, to: str) -> Event:
        message = f"{self.name} asked to {to}."
        return Event(
            time=now(), level="info", reason=Reason.REQUESTED, message=message, by=self.name
        )


class Rule(Enum):
    OPEN = auto()
    READ = auto()
    CREATE = auto()
    CHANGE = auto()  # a member must also own the thing, which `require_owner` checks
    ADMINISTER = auto()


_ROUTES = {
    Rule.OPEN: """
        check_health check_readiness scrape get_page get_page_file get_reference get_openapi""",
    Rule.READ: """
        list_experiments get_experiment list_metrics download_csv download_events list_events
        get_logs list_checkpoints get_policy act list_sweeps get_sweep list_datasets get_dataset
        list_agents list_examples get_spec get_winning_spec get_identity sign_in sign_out
        create_ticket""",
    Rule.CREATE: "submit submit_sweep upload_dataset upload_code download_code check_draft",
    Rule.CHANGE: """
        suspend resume scale cancel take_steps delete_experiment cancel_sweep delete_sweep
        delete_dataset""",
    Rule.ADMINISTER: "create_token list_tokens revoke_token",
}
RULES = {route: rule for rule, routes in _ROUTES.items() for route in routes.split()}
_GRANTED = {
    TokenRole.VIEWER: {Rule.READ},
    TokenRole.MEMBER: {Rule.READ, Rule.CREATE, Rule.CHANGE},
    TokenRole.ADMIN: set(Rule),
}


async def require_role(request: Request) -> None:
    """A dependency of every route."""
    rule, caller = RULES[request.scope["route"].name], request.state.caller
    if rule != Rule.OPEN and rule not in _GRANTED[caller.role]:
        needed = "an admin" if rule == Rule.ADMINISTER else "a member or an admin"
        raise HTTPException(403, f"{caller.name} is a {caller.role}, and this takes {needed}")


def require_owner(request: Request, owner: str) -> None:
    """Called wherever a path is resolved to an experiment, a sweep or a dataset."""
    caller: Caller = request.state.caller
    may_change = caller.role == TokenRole.ADMIN or caller.name == owner
    if not may_change and RULES[request.scope["route"].name] == Rule.CHANGE:
        raise HTTPException(403, f"this belongs to {owner}, so only they or an admin may change it")


async def _caller(request: Request) -> Caller:
    return request.state.caller


CallerDep = Annotated[Caller, Depends(_caller)]
