"""Runs specs in lock step, side by side, and saves each result under its resolved spec.

An interrupted benchmark resumes from them. Delete `benchmarks/.results/*.json` after changing the
code. The results of peers, in a folder below, stay valid.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from multiprocessing.pool import AsyncResult
from pathlib import Path
from typing import Any

from benchmarks.task import Spec, train
from harness.lockstep import Run
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.host.private_redis import PrivateRedis

RESULTS = Path(__file__).with_name(".results")
SEEDS = list(range(5))
_RUNS_PER_PROCESS = 8  # TensorFlow never frees a compiled graph

Result = dict[str, Any]
Summarise = Callable[[str, Run], Result]  # from a task's name and its finished run


def parse_arguments(
    description: str | None,
    tasks: Collection[str],
    seeds: list[int] = SEEDS,
    *more_options: argparse.ArgumentParser,
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, parents=more_options)
    parser.add_argument("tasks", nargs="*", default=list(tasks), metavar="|".join(tasks))
    parser.add_argument("--seeds", type=int, nargs="+", default=seeds)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(tasks):
        parser.error(f"no such task: {', '.join(unknown)}")
    return arguments


@contextmanager
def runner(
    jobs: int, summarise: Summarise, saves: bool = True
) -> Iterator[Callable[[str, Spec], AsyncResult]]:
    """Gives a function that starts a task's spec, unless its result is saved."""
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    work = _saved_result_of if saves else _result_of
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        redis = PrivateRedis(Path(folder))
        redis.ensure_running()
        try:
            with processes.Pool(jobs, maxtasksperchild=_RUNS_PER_PROCESS) as pool:
                yield lambda task, spec: pool.apply_async(work, (task, spec, redis.url, summarise))
        finally:
            redis.stop()


def saved(name: str, key: str, compute: Callable[[], Result]) -> Result:
    """The result that is saved under this name and key. It is computed if there is none."""
    path = RESULTS / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(compute()))
        partial.replace(path)
    return json.loads(path.read_text())


def _saved_result_of(task: str, spec: Spec, redis_url: str, summarise: Summarise) -> Result:
    resolved = ExperimentSpec.model_validate(spec).model_dump_json()
    return saved(task, resolved, lambda: _result_of(task, spec, redis_url, summarise))


def _result_of(task: str, spec: Spec, redis_url: str, summarise: Summarise) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        run = train(redis_url, folder, spec)
        result = summarise(task, run)
        run.control.close()
    return result
