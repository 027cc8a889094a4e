"""Runs the tasks of `tasks.py` in lock step: `python -m benchmarks.learning [TASK ...]`.

Each result is saved under its resolved spec, so an interrupted benchmark carries on. Delete
`benchmarks/.results` after a change to the code.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import sys
import tempfile
from collections import defaultdict
from multiprocessing.pool import AsyncResult
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.lockstep import Run
from benchmarks.task import Scores, Spec
from benchmarks.tasks import TASKS
from replayforge._api_schema.spec import ExperimentSpec
from replayforge._service.private_redis import PrivateRedis

RESULTS = Path(__file__).with_name(".results")
_RUNS_PER_PROCESS = 8  # TensorFlow never frees a compiled graph


def result_of(task: str, spec: Spec, redis_url: str) -> dict[str, Any]:
    resolved = ExperimentSpec.model_validate(spec).model_dump_json()
    path = RESULTS / f"{task}-{hashlib.sha256(resolved.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            run = Run(redis_url, folder, spec).start().finish()
            result = {
                "score": TASKS[task].measure(run),
                "env_steps": run.state.env_steps,
                "evaluations": [report.score.mean_return for report in run.reports("scored")],
            }
            run.control.close()
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(result))
        partial.replace(path)
    return json.loads(path.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), metavar="|".join(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(5)))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"no such task: {', '.join(unknown)}")
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    RESULTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        redis = PrivateRedis(Path(folder))
        redis.ensure_running()
        try:
            with multiprocessing.get_context("spawn").Pool(
                arguments.jobs, maxtasksperchild=_RUNS_PER_PROCESS
            ) as pool:
                pending = {
                    name: [
                        (
                            arm,
                            seed,
                            pool.apply_async(result_of, (name, spec | {"seed": seed}, redis.url)),
                        )
                        for seed in arguments.seeds
                        for arm, spec in TASKS[name].arms(seed).items()
                        if arm != TASKS[name].costly_baseline or seed in arguments.seeds[:3]
                    ]
                    for name in arguments.tasks
                }
                met = [_report(name, runs) for name, runs in pending.items()]
        finally:
            redis.stop()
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
