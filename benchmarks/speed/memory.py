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
from harness.memory_cases import CASES
from replayforge.protocol.keys import connect
from replayforge.service.host.private_redis import PrivateRedis

RESULTS = Path(__file__).parents[1] / ".results" / "memory"
PARTS = ("learner", "actor", "evaluator", "redis")
_MIB = 2**20
_MAX_RATIO = 1.3
_IDLE_REDIS_BYTES = 3 * _MIB  # what an empty Redis uses, which no estimate counts
_MISSED = ": **missed**"


def measure(spec: dict[str, Any]) -> dict[str, Any]:
    """Runs a spec. Returns the experiment, and the peak bytes of each kind of process."""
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
    """The kernel's high-water mark, which cannot miss a peak between two samples."""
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
    holds = peak - slack <= estimate <= _MAX_RATIO * peak + slack
    return f"{estimate / _MIB:,.0f} / {peak / _MIB:,.0f}{'' if holds else _MISSED}"


if __name__ == "__main__":
    sys.exit(main())
