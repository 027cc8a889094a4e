"""Injects random faults into CartPole runs on a real controller: `python -m benchmarks.chaos`.

Each run has an undisturbed twin of the same seed. Each result is saved under its plan, so an
interrupted benchmark carries on. Delete `benchmarks/.results` after a change to the code.
"""

import argparse
import hashlib
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from harness.audit import audit
from harness.rig import Rig
from harness.site import Site

RESULTS = Path(__file__).with_name(".results")
ENV_STEPS = 30_000
WARMUP_STEPS = 1000
STALL_SECONDS = 10
CHECKPOINT_SECONDS = 2
_LAST_FAULT_STEP = ENV_STEPS * 6 // 10  # leaves room for the steps taken during the faults

Result = dict[str, Any]


def _signal(role: str, number: int) -> Callable[[Rig, int], object]:
    def send(rig: Rig, draw: int) -> None:
        names = [name for name in rig.pids() if name.startswith(role)]
        rig.signal(names[draw % len(names)], number)

    return send


FAULTS: dict[str, Callable[[Rig, int], object]] = {
    "actor killed": _signal("actor", signal.SIGKILL),
    "actor told to stop": _signal("actor", signal.SIGTERM),
    "actor frozen": _signal("actor", signal.SIGSTOP),
    "evaluator killed": _signal("evaluator", signal.SIGKILL),
    "learner killed": _signal("learner", signal.SIGKILL),
    "learner told to stop": _signal("learner", signal.SIGTERM),
    "learner frozen": _signal("learner", signal.SIGSTOP),
    "learner killed in a checkpoint": lambda rig, _: rig.kill_in_a_checkpoint(),
    "controller killed": lambda rig, _: rig.kill_controller(),
    "controller interrupted": lambda rig, _: rig.interrupt_controller(),
    "Redis emptied": lambda rig, _: rig.empty_redis(),
    "Redis restarted": lambda rig, _: rig.restart_redis(),
    "Redis back from an older snapshot": lambda rig, _: rig.restore_older_redis(),
    "Redis cut off for 30 s": lambda rig, _: rig.cut_redis_off(),
}


class Plan(NamedTuple):
    seed: int
    replicas: int
    faults: list[tuple[int, str, int]]  # each fault's step, kind, and draw of a worker


def make_plans(seed: int, runs: int, faults: int) -> list[Plan]:
    """Draws the kinds of fault in shuffled rounds, so that none is left out."""
    rng = random.Random(seed)
    kinds: list[str] = []
    while len(kinds) < faults:
        kinds += rng.sample(list(FAULTS), len(FAULTS))
    plans = []
    for index in range(runs):
        dealt = [
            (rng.randrange(WARMUP_STEPS, _LAST_FAULT_STEP), kind, rng.randrange(100))
            for kind in kinds[index:faults:runs]
        ]
        plans.append(Plan(seed * runs + index, 1 + index % 2, sorted(dealt)))
    return plans


def result_of(plan: Plan) -> Result:
    path = RESULTS / f"chaos-{hashlib.sha256(repr(plan).encode()).hexdigest()[:16]}.json"
    if not path.exists():
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(_run(plan)))
        partial.replace(path)
    return json.loads(path.read_text())


def _run(plan: Plan) -> Result:
    result: Result = {"faults": [], "is_lost": True, "counted_twice": 0, "problems": []}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w") as output:
        settings = {"stall_seconds": STALL_SECONDS, "max_restarts": len(plan.faults)}
        rig = Rig(Site(Path(folder, "site")), output=output, **settings)
        try:
            _follow(rig, plan, result)
        except AssertionError as error:  # the run failed, or stalled for minutes
            result["problems"].append(str(error)[-4000:])
        finally:
            result["problems"] += [f"left behind: {command}" for command in rig.close()]
    return result


def _follow(rig: Rig, plan: Plan, result: Result) -> None:
    spec = rig.numbered_spec(ENV_STEPS) | {
        "seed": plan.seed,
        "agent": {"type": "dqn", "batch_size": 64, "network": {"hidden": [64, 64]}},
        "replay": {
            "warmup_steps": WARMUP_STEPS,
            "samples_per_insert": 16,
            "priority_exponent": 0.5,
        },
        "actors": {"count": 2, "envs": 2},
        "learner": {"replicas": plan.replicas},
        "evaluation": {"every_env_steps": ENV_STEPS // 20, "episodes": 10},
        "checkpoint": {"every_seconds": CHECKPOINT_SECONDS},
    }
    started = time.monotonic()
    rig.submit(spec)
    rig.reach(lambda e: e["progress"]["env_steps"] >= WARMUP_STEPS)
    with rig.slow_actors():  # to compare fairly with a recovery
        rig.until_training()
    result["cold_start_seconds"] = time.monotonic() - started
    for step, kind, draw in plan.faults:
        rig.reach(lambda experiment, step=step: experiment["progress"]["env_steps"] >= step)
        with rig.slow_actors():
            result["faults"].append(_inject(rig, kind, draw))
        print(f"seed {plan.seed}: {result['faults'][-1]}", flush=True)
    done = rig.reach(lambda experiment: experiment["state"] == "succeeded")
    result |= audit(rig)._asdict() | {"is_lost": False} | done["progress"]


def _inject(rig: Rig, kind: str, draw: int) -> Result:
    rig.until_training()
    learner, rig.most_updates = rig.pids()["learner-0"], 0
    started = time.monotonic()
    FAULTS[kind](rig, draw)
    redone = 0
    if rig.pids()["learner-0"] != learner:  # the new learner is still loading TensorFlow
        redone = max(0, rig.most_updates - rig.checkpointed_updates())
    rig.until_training()
    return {"kind": kind, "seconds": round(time.monotonic() - started, 1), "redone": redone}


def _report(plans: list[Plan], undisturbed: list[Result], disturbed: list[Result]) -> bool:
    everything = undisturbed + disturbed
    problems = [problem for result in everything for problem in result["problems"]]
    print("", *problems, sep="\n")
    print("| Seed | Replicas | Faults | Final return | Undisturbed |\n|---|---|---|---|---|")
    for plan, *pair in zip(plans, disturbed, undisturbed, strict=True):
        scores = ["lost" if x["is_lost"] else f"{x['final_return']:.0f}" for x in pair]
        print(
            f"| {plan.seed} | {plan.replicas} | {len(pair[0]['faults'])} | {' | '.join(scores)} |"
        )

    faults = [
        fault | {"ratio": fault["seconds"] / result["cold_start_seconds"]}
        for result in disturbed
        for fault in result["faults"]
    ]
    print(
        "\n| Fault | Count | Recovery (s) | Cold starts | Updates redone |\n|---|---|---|---|---|"
    )
    for kind in [*FAULTS, "all"]:
        if some := [fault for fault in faults if kind in ("all", fault["kind"])]:
            seconds, ratio = (
                median(fault[name] for fault in some) for name in ("seconds", "ratio")
            )
            redone = sum(fault["redone"] for fault in some)
            print(f"| {kind} | {len(some)} | {seconds:.1f} | {ratio:.2f} | {redone} |")
    print("\nRecovery is the median time from a fault's start until steps and updates grow again.")
    starts = [x["cold_start_seconds"] for x in everything if "cold_start_seconds" in x]
    print(f"Cold start: {median(starts):.1f} s" if starts else "No run started.")
    print(f"Updates kept: {sum(result.get('updates', 0) for result in disturbed)}")
    print(f"Runs lost: {sum(result['is_lost'] for result in everything)} of {len(everything)}")
    print(f"Steps counted twice: {sum(result['counted_twice'] for result in everything)}")
    return not problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--faults", type=int, default=50, help="over all runs")
    arguments = parser.parse_args()
    if not 0 < arguments.faults <= 10 * arguments.runs:
        parser.error("a run has room for 1 to 10 faults")
    for name in [name for name in os.environ if name.startswith("REPLAYFORGE_")]:
        del os.environ[name]
    RESULTS.mkdir(exist_ok=True)
    plans = make_plans(arguments.seed, arguments.runs, arguments.faults)
    disturbed = [result_of(plan) for plan in plans]
    undisturbed = [result_of(plan._replace(faults=[])) for plan in plans]
    return 0 if _report(plans, undisturbed, disturbed) else 1


if __name__ == "__main__":
    sys.exit(main())
