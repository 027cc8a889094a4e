"""How much slower API requests get with ten times as many stored experiments."""

import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx

from benchmarks.speed.findings import REPEATS, Finding, Outcome, figure
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, State
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.service.store import tables
from replayforge.service.store.database import open_database

_SIZES = (1000, 10_000)
_POINTS_EACH = 10
_CALLS = 15
_SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "rainbow"}, "stop": {"env_steps": 50_000}}
_STATES = (*[State.SUCCEEDED] * 5, State.FAILED, State.CANCELLED, State.SUSPENDED)

Request = Callable[[], httpx.Response]


def measure() -> Outcome:
    with _requests(_SIZES[0]) as small, _requests(_SIZES[1]) as large:
        rounds = {name: [_time(small[name], large[name]) for _ in range(REPEATS)] for name in small}
    costs = {name: list(map(median, zip(*pairs, strict=True))) for name, pairs in rounds.items()}
    worst = max(costs, key=lambda name: costs[name][1] / costs[name][0])
    work = f"{_SIZES[1]:,} stored experiments, the request that grows most ({worst})"
    finding = Finding(
        work, "ms", costs[worst][1], f"{_SIZES[0]:,}", costs[worst][0], "at most", 1.5
    )
    listed = "; ".join(f"{name} {figure(x)} and {figure(y)}" for name, (x, y) in costs.items())
    note = f"- Milliseconds per request with {_SIZES[0]:,} and {_SIZES[1]:,} experiments: {listed}."
    return Outcome([finding], [note], rounds)


def _time(*requests: Request) -> list[float]:
    """The median milliseconds of each request, with the requests made in turn."""
    times: list[list[float]] = [[] for _ in requests]
    for _ in range(_CALLS):
        for request, own in zip(requests, times, strict=True):
            started = time.perf_counter()
            request().raise_for_status()
            own.append(1000 * (time.perf_counter() - started))
    return [median(own) for own in times]


@contextmanager
def _requests(experiments: int) -> Iterator[dict[str, Request]]:
    token = secrets.token_urlsafe()
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder))
        with idle_context(settings) as context, serving(context, token) as url:
            records = [context.store.add(_ended(number)) for number in range(experiments)]
            _add_curves(settings, records)
            headers, one = {"Authorization": f"Bearer {token}"}, records[experiments // 2]
            with httpx.Client(base_url=url, headers=headers, trust_env=False) as http:

                def listing(**query: object) -> Request:
                    return lambda: http.get("/v1/experiments", params={"limit": 20, **query})

                yield {
                    "get": lambda: http.get(f"/v1/experiments/{one.id}"),
                    "curves": lambda: http.get(f"/v1/experiments/{one.id}/metrics"),
                    "list": listing(),
                    "list by state": listing(state=["succeeded", "failed"]),
                    "list by name": listing(name=one.spec.name),
                    "scrape": lambda: http.get("/metrics"),
                    "readiness": lambda: http.get("/readyz"),
                    "submit": lambda: http.post("/v1/experiments", json=_SPEC),
                }


def _ended(number: int) -> Record:
    spec = ExperimentSpec.model_validate(_SPEC | {"name": f"run-{number}"})
    return Record(spec=spec, state=_STATES[number % len(_STATES)])


def _add_curves(settings: Settings, records: list[Record]) -> None:
    document = CurvePoint(values={"loss": 0.5, "train_return": 200}).model_dump_json()
    point = {"is_score": False, "env_steps": 0, "updates": 0, "document": document}
    rows = [point | {"experiment_id": record.id} for record in records] * _POINTS_EACH
    engine = open_database(settings)
    with engine.begin() as connection:
        connection.execute(tables.points.insert(), rows)
    engine.dispose()
