"""Steps over HTTP: a lone call against `/act`, and batches against a local actor."""

import http.client
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium

from benchmarks.speed import acting
from benchmarks.speed.experiments import Result, run_experiment
from benchmarks.speed.findings import REPEATS, Finding, Outcome, figure
from harness.site import Site, reach
from replayforge import Client, drive
from replayforge.service.host.data_folder import DataFolder

_BATCH = 64
_CALLERS = 2  # one steps its environments while the other's batch is answered
_CALLS = 300
_SPACES = {
    "external": True,
    "observation_space": {"type": "box", "shape": [4]},
    "action_space": {"type": "discrete", "n": 2},
}


def measure() -> Outcome:
    local, batched, alone = [], [], []
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        _, client = site.serve()
        for seed in range(REPEATS):
            local.append(run_experiment(acting.SPEC | {"seed": seed}).per_second("env_steps"))
            batched.append(_batched_rate(client, seed, _CALLERS))
            alone.append(_batched_rate(client, seed, 1))
        step, act = _lone_call_seconds(client, DataFolder(site.data))
    work = f"Batches of {_BATCH} CartPoles over HTTP, from {_CALLERS} callers"
    findings = [
        Finding("A lone call of /steps", "ms", 1000 * step, "/act", 1000 * act, "at most", 3),
        Finding(work, "steps/s", median(batched), "a local actor", median(local), "at least", 0.25),
    ]
    note = (
        f"- One caller alone, which waits for each reply, carries {figure(median(alone))} steps/s: "
        f"{median(alone) / median(local):.2f} of a local actor."
    )
    return Outcome(findings, [note], {"batched": batched, "alone": alone, "local": local})


def _start(client: Client, **changes: Any) -> str:
    experiment = client.submit(acting.SPEC | {"env": _SPACES} | changes)["id"]
    reach(client, experiment, lambda found: found["state"] == "running")
    return experiment


def _batched_rate(client: Client, seed: int, callers: int) -> float:
    """Each caller steps its environments in Python, on the service's own cores."""
    experiment = _start(client, seed=seed)

    def call(_: int) -> None:
        envs = [gymnasium.make("CartPole-v1", disable_env_checker=True) for _ in range(_BATCH)]
        drive(client, experiment, envs)

    with ThreadPoolExecutor(callers) as threads:
        list(threads.map(call, range(callers)))
    return Result(client.wait(experiment), client.metrics(experiment), 0).per_second("env_steps")


def _lone_call_seconds(client: Client, folder: DataFolder) -> tuple[float, float]:
    """The medians of `/steps` and `/act`, taking turns on one connection, with a policy acting."""
    experiment = _start(
        client, stop={"seconds": 600}, replay={"warmup_steps": 0, **acting.SPEC["replay"]}
    )
    address = folder.live_controller()
    assert address
    headers = {"Authorization": f"Bearer {folder.token()}"}
    with closing(http.client.HTTPConnection(address.url.removeprefix("http://"))) as connection:

        def timed(route: str) -> Callable[[dict[str, Any]], float]:
            def post(body: dict[str, Any]) -> float:
                started = time.perf_counter()
                connection.request(
                    "POST", f"/v1/experiments/{experiment}/{route}", json.dumps(body), headers
                )
                reply = connection.getresponse()
                if (content := reply.read()) and reply.status != 200:
                    raise RuntimeError(content.decode())
                return time.perf_counter() - started

            return post

        step, act = timed("steps"), timed("act?checkpoint=latest")
        seen = {"observation": [0.01, 0.02, 0.03, 0.04]}
        pairs = [
            (step(seen | {"episode": "lone", "step": n, "reward": 1}), act(seen))
            for n in range(_CALLS)
        ]
    client.cancel(experiment)
    steps, acts = zip(*pairs, strict=True)
    return median(steps), median(acts)
