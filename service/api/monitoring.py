"""Health checks, the route that Prometheus scrapes, and the timing of requests."""

import asyncio
import time
from http import HTTPMethod

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.exposition import choose_encoder
from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from replayforge.protocol.keys import require_primary
from replayforge.service.api.context import ContextDep
from replayforge.service.api.errors import documented
from replayforge.service.metrics.registry import FleetWide

router = APIRouter(tags=["Monitoring"])


@router.get("/healthz")
async def check_health() -> dict[str, str]:
    """Answers 200 as long as the controller's process serves requests."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(503))
def check_readiness(context: ContextDep) -> dict[str, str]:
    """Answers 200 while the database and Redis both answer."""
    try:
        context.store.count_by_state()
        if context.redis:
            require_primary(context.redis)
    except SQLAlchemyError:
        raise HTTPException(503, "the database does not answer") from None
    except RedisError:
        raise HTTPException(503, "Redis does not answer, or is a replica") from None
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(401))
async def scrape(request: Request) -> Response:
    """Prometheus metrics. Series of single experiments need the metrics token or any API token."""
    registry = request.app.state.registry
    shown = registry if request.state.caller else FleetWide(registry)
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    # The routes' own threads may all be waiting for a database that hangs, so use another.
    return Response(await asyncio.to_thread(encode, shown), media_type=media_type)


class TimeRequests:
    """Middleware that times each request. No label holds text that a caller chose."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "replayforge_http_request_duration_seconds",
            "Time until a reply begins.",
            ["method", "route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        def observe(status: int) -> None:
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = scope["route"].path if "route" in scope else "unmatched"
            self._seconds.labels(method, route, status).observe(time.perf_counter() - started)

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                observe(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, timed_send)
        except Exception:
            observe(500)  # an outer middleware sends the reply
            raise
