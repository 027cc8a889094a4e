"""Whether memory stays flat over a 30-minute run."""

import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import redis

from benchmarks.speed.experiments import run_experiment
from benchmarks.speed.findings import Finding, Outcome, figure
from replayforge.protocol.keys import Keys, connect, read_state
from replayforge.service.host.private_redis import PrivateRedis

_SECONDS = 30 * 60
_CAPACITY = 20_000
_COMPARED_SHARE = 0.1  # the second tenth of the samples is compared with the last
_MOST_GROWTH = 1.02
_NOISE_MEGABYTES = 0.5  # a small process may move by more than 2%


def measure(seconds: float = _SECONDS) -> Outcome:
    samples: list[dict[str, float]] = []
    moments: list[float] = []

    def watch(resident: dict[str, float], data: Path) -> None:
        url = PrivateRedis(data / "redis").url
        with suppress(redis.RedisError), connect(url) as client:  # Redis may be down
            states = [read_state(client, Keys.of(id_)) for id_ in Keys.experiments_in(client)]
            if any(state and state.env_steps >= _CAPACITY and not state.stop for state in states):
                samples.append(resident | {"Redis's data": client.info()["used_memory"] / 1e6})
                moments.append(time.monotonic())

    experiment = run_experiment(_spec(seconds), watch=watch, watch_every_seconds=3).experiment
    if any(worker["restarts"] for worker in experiment["workers"]):
        raise RuntimeError("a worker was restarted, which would hide its growth")
    count = max(1, round(_COMPARED_SHARE * len(samples)))
    early, late = (
        {name: median(sample[name] for sample in part) for name in part[0]}
        for part in (samples[count : 2 * count], samples[-count:])
    )
    marks = {
        name: round(max(_MOST_GROWTH, 1 + _NOISE_MEGABYTES / x), 2) for name, x in early.items()
    }
    worst = max(early, key=lambda name: late[name] / early[name] / marks[name])
    work = f"After {seconds / 60:g} minutes, the memory nearest its mark ({worst})"
    finding = Finding(work, "MB", late[worst], "early on", early[worst], "at most", marks[worst])
    progress = experiment["progress"]
    listed = "; ".join(f"{name} {early[name]:.1f} and {late[name]:.1f}" for name in early)
    note = (
        f"- MB early and late in {progress['updates']:,} updates, while replay turned over "
        f"{figure(progress['env_steps'] / _CAPACITY)} times: {listed}."
    )
    return Outcome([finding], [note], {"moments": moments, "megabytes": samples})


def _spec(seconds: float) -> dict[str, object]:
    pace = {"import": "benchmarks.speed.pace:Paced", "kwargs": {"seconds_per_step": 0.001}}
    return {
        "env": {"id": "CartPole-v1", "wrappers": [pace]},
        "agent": {"type": "rainbow", "batch_size": 32, "network": {"hidden": [32]}},
        "replay": {"capacity": _CAPACITY, "samples_per_insert": 4},
        "evaluation": {"every_env_steps": 10_000, "episodes": 2},
        "checkpoint": {"every_seconds": 10},
        "stop": {"seconds": seconds},
    }
