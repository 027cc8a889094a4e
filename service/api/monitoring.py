"""Health checks and Prometheus metrics. No label holds text that a caller chose."""

import time
from collections import Counter
from collections.abc import Iterator
from http import HTTPMethod

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from replayforge._api_schema.status import State
from replayforge._service.api.context import ContextDep
from replayforge._service.api.errors import documented
from replayforge._service.records import ACTIVE, Record
from replayforge._service.store.store import Store

_PROGRESS_METRICS = {  # by field of Progress
    "env_steps": (CounterMetricFamily, "env_steps", "Environment steps collected."),
    "updates": (CounterMetricFamily, "updates", "Gradient updates made."),
    "episodes": (CounterMetricFamily, "episodes", "Training episodes ended."),
    "seconds": (CounterMetricFamily, "running_seconds", "Running time."),
    "replay_size": (GaugeMetricFamily, "replay_steps", "Environment steps held in replay."),
    "eval_return": (GaugeMetricFamily, "eval_return", "The latest evaluation's mean return."),
    "best_eval_return": (GaugeMetricFamily, "best_eval_return", "The best policy's mean return."),
}

router = APIRouter(tags=["Monitoring"])


@router.get("/healthz")
async def check_health() -> dict[str, str]:
    """Answers while the process serves."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(503))
def check_readiness(context: ContextDep) -> dict[str, str]:
    """Answers 200 while the database and Redis do."""
    try:
        context.store.count_by_state()
        if context.redis:
            context.redis.ping()
    except SQLAlchemyError:
        raise HTTPException(503, "the database does not answer") from None
    except RedisError:
        raise HTTPException(503, "Redis does not answer") from None
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def scrape(request: Request) -> Response:
    """For Prometheus. An experiment has series of its own only while it holds workers."""
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(request.app.state.registry), media_type=media_type)


def make_registry(store: Store) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ExperimentCollector(store))
    ProcessCollector(registry=registry)
    return registry


class _ExperimentCollector(Collector):
    """Reads the store at each scrape, so no series outlives its run."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        counts = self._store.count_by_state()
        states = GaugeMetricFamily("replayforge_experiments", "By state.", labels=["state"])
        for state in State:
            states.add_metric([state], counts.get(state, 0))
        yield states
        yield from _run_metrics([r for r in self._store.unsettled() if r.state in ACTIVE])


def _run_metrics(active: list[Record]) -> Iterator[Metric]:
    for field, (kind, name, description) in _PROGRESS_METRICS.items():
        family = kind(f"replayforge_{name}", description, labels=["experiment"])
        for record in active:
            if (value := getattr(record.progress, field)) is not None:
                family.add_metric([record.id], value)
        yield family
    curves = GaugeMetricFamily(
        "replayforge_training", "The latest point of each curve.", labels=["experiment", "curve"]
    )
    restarts = CounterMetricFamily(
        "replayforge_worker_restarts", "Workers started again.", labels=["experiment", "role"]
    )
    for record in active:
        for curve, value in record.measurements.items():
            curves.add_metric([record.id, curve], value)
        by_role: Counter[str] = Counter()
        for worker in record.workers:
            by_role[worker.role] += worker.restarts
        for role, count in by_role.items():
            restarts.add_metric([record.id, role], count)
    yield from (curves, restarts)


class TimeRequests:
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
            observe(500)  # the reply to it is sent from further out
            raise
