"""The memory estimate against measured peaks: `python -m benchmarks.speed.memory [CASE ...]`."""

import argparse
import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import redis

from benchmarks.speed.experiments import forget_settings, role_of, run_experiment
from benchmarks.speed.findings import table
from replayforge.protocol.keys import connect
from replayforge.service.host.private_redis import PrivateRedis

RESULTS = Path(__file__).parents[1] / ".results" / "memory"
PARTS = ("learner", "actor", "evaluator", "redis")
_MIB = 2**20
_MOST_RATIO = 1.3
_IDLE_REDIS_BYTES = 3 * _MIB  # the server's own, which is no run's
_MISSED = ": **missed**"
_UPDATES = 12
_PARTS_MODULE = "benchmarks.speed.memory_parts"
_CARTPOLE, _PENDULUM = {"id": "CartPole-v1"}, {"id": "Pendulum-v1"}


def _images(*shape: int, stack: int, continuous: bool = False) -> dict[str, Any]:
    kwargs = {"shape": shape, "continuous": continuous}
    return {"id": f"{_PARTS_MODULE}:Noise-v0", "kwargs": kwargs, "frame_stack": stack}


def _case(
    env: dict[str, Any], kind: str, batch: int, network: dict[str, Any], steps: int = 1, **more: Any
) -> dict[str, Any]:
    """A few updates, with checkpoints and evaluations as close together as they can come."""
    return {
        "env": env,
        "agent": {"type": kind, "batch_size": batch, "network": network, **more},
        "replay": {
            "capacity": 2000,
            "warmup_steps": 2000,
            "sequence_length": steps,
            "samples_per_insert": batch * steps / 64,
        },
        "evaluation": {"every_updates": _UPDATES // 3, "episodes": 1, "max_episode_steps": 10},
        "checkpoint": {"every_seconds": 1},
        "stop": {"updates": _UPDATES},
    }


_OWN_ENCODER = {"import": f"{_PARTS_MODULE}:encoder", "kwargs": {"widths": [2048] * 3}}
CASES = {
    "small": _case(_CARTPOLE, "dqn", 64, {}),
    "wide": _case(_CARTPOLE, "dqn", 64, {"hidden": [2048] * 4}),
    "deep": _case(_CARTPOLE, "dqn", 64, {"hidden": [768] * 16}),
    "batch": _case(_CARTPOLE, "dqn", 65536, {"hidden": [256] * 6}),
    "twins": _case(_PENDULUM, "sac", 256, {"hidden": [1536] * 3}),
    "twins-batch": _case(_PENDULUM, "td3", 32768, {}),
    "samples": _case(_PENDULUM, "cql", 4096, {}),
    "sequences": _case(_CARTPOLE, "r2d2", 256, {"recurrent": {"units": 256}}, steps=80),
    "images": _case(_images(84, 84, stack=4), "rainbow", 512, {"hidden": [512]}),
    "shifts": _case(_images(64, 64, 3, stack=3, continuous=True), "drq", 128, {}),
    "quantiles": _case(_CARTPOLE, "qr_dqn", 2048, {}, distribution={"quantiles": 200}),
    "ensemble": _case(_images(10, 10, 4, stack=1), "c51_ids", 1024, {"hidden": [1024]}, heads=200),
    "replicas": _case(_CARTPOLE, "dqn", 64, {"hidden": [2048] * 2})
    | {"learner": {"replicas": 2}, "actors": {"count": 3}},
    "own-encoder": _case(_CARTPOLE, "dqn", 1024, {"encoder": _OWN_ENCODER}),
}


def measure(spec: dict[str, Any]) -> dict[str, Any]:
    """The experiment, and each part's peak in bytes."""
    peaks = dict.fromkeys(PARTS, 0)

    def watch(_: dict[str, float], data: Path) -> None:
        for process in psutil.Process().children(recursive=True):
            if (role := role_of(process)) in peaks:
                peaks[role] = max(peaks[role], _peak_resident_bytes(process.pid))
        with suppress(redis.RedisError), connect(PrivateRedis(data / "redis").url) as client:
            peaks["redis"] = client.info("memory")["used_memory_peak"]

    experiment = run_experiment(spec, watch=watch, watch_every_seconds=0.2).experiment
    return {"experiment": experiment, "peaks": peaks}


def _peak_resident_bytes(pid: int) -> int:
    """The kernel's own record, which misses nothing between two looks."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.memory", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    names = parser.parse_args().cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"no case is called {min(unknown)}; there are {', '.join(CASES)}")
    forget_settings()
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in names:
        if not (path := RESULTS / f"{name}.json").exists():
            print(f"Measuring {name}", file=sys.stderr)
            path.write_text(json.dumps(measure(CASES[name]), indent=1))
    results = {name: json.loads((RESULTS / f"{name}.json").read_text()) for name in names}
    rows = [[name, *(_cell(result, part) for part in PARTS)] for name, result in results.items()]
    print(table(["Case", "Learner", "Actor", "Evaluator", "Redis"], rows))
    return int(any(_MISSED in cell for row in rows for cell in row))


def _cell(result: dict[str, Any], part: str) -> str:
    estimate, peak = result["experiment"]["memory"][f"{part}_bytes"], result["peaks"][part]
    slack = _IDLE_REDIS_BYTES * (part == "redis")
    holds = peak - slack <= estimate <= _MOST_RATIO * peak + slack
    return f"{estimate / _MIB:,.0f} / {peak / _MIB:,.0f}{'' if holds else _MISSED}"


if __name__ == "__main__":
    sys.exit(main())
