"""`iql` and `td3_bc` with their defaults, against d3rlpy's, on one HalfCheetah file.

Each run is pinned to one core, and its result is saved, so an interrupted benchmark resumes.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from benchmarks.first_try.scoring import random_score
from benchmarks.offline.dataset import dataset_file, mean_return
from benchmarks.offline.method import AGENTS, SEEDS, TASK, UPDATES
from benchmarks.offline.report import HEADER, Comparison
from benchmarks.offline.sides import D3RLPY, Job, ours, theirs
from benchmarks.saved_runs import parse_arguments


def pinned_threads(most: int) -> ThreadPoolExecutor:
    """Each thread keeps to a core of its own, and so do the processes that it starts."""
    cores = sorted(os.sched_getaffinity(0))[:most]
    return ThreadPoolExecutor(
        len(cores), initializer=lambda: os.sched_setaffinity(0, {cores.pop()})
    )


def main() -> int:
    options = argparse.ArgumentParser(add_help=False)
    options.add_argument("--updates", type=int, default=UPDATES)
    arguments = parse_arguments(__doc__, AGENTS, SEEDS, options)
    D3RLPY.install()
    path, random = dataset_file(), random_score(TASK)
    print(f"The dataset returns {mean_return(path):,.0f}, and random play {random:,.0f}.")
    results = {(agent, side): [] for agent in arguments.tasks for side in (ours, theirs)}
    threads = pinned_threads(arguments.jobs)
    try:
        # The sides take turns, so that drift in the machine's speed affects both alike.
        pending = [
            (agent, side, seed, threads.submit(side, Job(agent, path, seed, arguments.updates)))
            for seed in arguments.seeds
            for agent, side in results
        ]
        for agent, side, seed, future in pending:
            results[agent, side].append(result := future.result())
            outcome = f"{result['score']:,.0f} in {result['seconds']:.0f} s"
            print(f"{agent}, {side.__name__}, seed {seed}: {outcome}", flush=True)
    finally:
        threads.shutdown(cancel_futures=True)
    comparisons = [
        Comparison(agent, results[agent, ours], results[agent, theirs], random)
        for agent in arguments.tasks
    ]
    print("", HEADER, *(comparison.row() for comparison in comparisons), sep="\n")
    return 0 if all(comparison.is_met for comparison in comparisons) else 1


if __name__ == "__main__":
    sys.exit(main())
