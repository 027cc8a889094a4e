"""Wall time from the command to a solved CartPole, against Stable-Baselines3."""

import math
import subprocess
import time
from statistics import median
from typing import Any

from benchmarks.speed.experiments import ROOT, run_experiment
from benchmarks.speed.findings import REPEATS, Finding, Outcome
from benchmarks.speed.peers import STABLE_BASELINES3
from benchmarks.speed.training import DQN, DQN_OF_BASELINES, best_tuning, time_tunings

_SEEDS = range(5)
_SOLVED_RETURN = 475
_PILOT_SECONDS = 2


def measure() -> Outcome:
    work = DQN.work  # the Zoo's network, batch and replay ratio
    pilots = [time_tunings(work, DQN_OF_BASELINES, x, _PILOT_SECONDS) for x in range(REPEATS)]
    threads = best_tuning(pilots).threads
    ours: list[dict[str, Any]] = []
    theirs: list[dict[str, Any]] = []
    for seed in _SEEDS:
        options = ("--set", f"seed={seed}", "--set", f"stop.mean_return={_SOLVED_RETURN}")
        experiment, _, seconds = run_experiment(ROOT / "examples/cartpole_quick.yaml", *options)
        is_solved = "stop.mean_return" in experiment["message"]
        steps = experiment["progress"]["env_steps"]
        ours.append({"seconds": seconds if is_solved else math.inf, "env_steps": steps})
        rule = experiment["spec"]["evaluation"] | {"mean_return": _SOLVED_RETURN}
        times = sorted(run["seconds"] for run in theirs)
        theirs.append(_time_peer(rule | {"seed": seed, "threads": threads}, _past_median(times)))
    medians = [median(run["seconds"] for run in runs) for runs in (ours, theirs)]
    name = STABLE_BASELINES3.name
    finding = Finding("CartPole solved", "seconds", medians[0], name, medians[1], "at most", 0.5)
    listed = [", ".join(map(_describe, runs)) for runs in (ours, theirs)]
    note = f"- Seconds to a solved CartPole, by seed: {listed[0]}. {name}: {listed[1]}."
    return Outcome([finding], [note], {"Replayforge": ours, name: theirs})


def _past_median(times: list[float]) -> float | None:
    """The time after which a run cannot change the median, and so need not finish."""
    middle = len(_SEEDS) // 2
    return times[middle] if len(times) > middle else None


def _time_peer(settings: dict[str, Any], most_seconds: float | None) -> dict[str, Any]:
    """Times the peer. An unsolved run counts with the time that it took, which favours it."""
    started = time.monotonic()
    try:
        run = STABLE_BASELINES3.run("solve_cartpole.py", settings, most_seconds)
    except subprocess.TimeoutExpired:
        run = {"is_solved": False}
    return run | {"seconds": time.monotonic() - started}


def _describe(run: dict[str, Any]) -> str:
    return f"{'' if run.get('is_solved', True) else 'over '}{run['seconds']:.0f}"
