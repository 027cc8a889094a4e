"""Runs the tasks of `tasks.py` in lock step: `python -m benchmarks.learning [TASK ...]`."""

import sys
from collections import defaultdict
from multiprocessing.pool import AsyncResult
from statistics import median

from benchmarks.saved_runs import Result, parse_arguments, runner
from benchmarks.task import Scores
from benchmarks.tasks import TASKS
from harness.lockstep import Run


def summarise(task: str, run: Run) -> Result:
    return {
        "score": TASKS[task].measure(run),
        "env_steps": run.state.env_steps,
        "evaluations": [report.score.mean_return for report in run.reports("scored")],
    }


def main() -> int:
    arguments = parse_arguments(__doc__, TASKS)
    with runner(arguments.jobs, summarise) as start:
        pending = {
            name: [
                (arm, seed, start(name, spec | {"seed": seed}))
                for seed in arguments.seeds
                for arm, spec in TASKS[name].arms(seed).items()
                if arm != TASKS[name].costly_baseline or seed in arguments.seeds[:3]
            ]
            for name in arguments.tasks
        }
        met = [_report(name, runs) for name, runs in pending.items()]
    return 0 if all(met) else 1


def _report(name: str, pending: list[tuple[str, int, AsyncResult]]) -> bool:
    task = TASKS[name]
    scores: Scores = defaultdict(list)
    for arm, seed, future in pending:
        result = future.get()
        scores[arm].append(result["score"])
        last = f"last evaluation {result['evaluations'][-1]:.4g} at {result['env_steps']} steps"
        print(f"{name}, {arm}, seed {seed}: {result['score']:.4g} ({last})", flush=True)
    for arm, values in scores.items():
        print(f"| {name} | {arm} | {median(values):.3g} | {min(values):.3g} to {max(values):.3g} |")
    is_met = task.is_met(scores)
    print(f"{'Met' if is_met else 'MISSED'}: {task.mark}\n", flush=True)
    return is_met


if __name__ == "__main__":
    sys.exit(main())
