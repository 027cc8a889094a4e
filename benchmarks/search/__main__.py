"""A search with pruning against a 27-point grid, through a real controller.

Each result is saved in `benchmarks/.results/search`, so an interrupted benchmark resumes.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.search.method import SEEDS, TASKS
from benchmarks.search.report import HEADER, Comparison, Repeat
from benchmarks.search.sides import fresh_scores, grid, search
from harness.site import Site
from replayforge import Client

SEARCH, CONTROL = "The search", "Its first trial alone"  # the control shows what luck gives


def compare(client: Client, task: str, seeds: list[int]) -> list[Comparison]:
    comparisons = {pick: Comparison(task, pick, []) for pick in (SEARCH, CONTROL)}
    for seed in seeds:
        theirs, ours = grid(client, task, seed), search(client, task, seed)
        to_reach = fresh_scores(client, task, seed, theirs["winner"])
        first = ours["trials"][0]
        for pick, values, steps in (
            (SEARCH, ours["winner"], ours["env_steps"]),
            (CONTROL, first["values"], first["env_steps"]),
        ):
            scores = fresh_scores(client, task, seed, values)
            repeat = Repeat(steps / theirs["env_steps"], scores, to_reach)
            comparisons[pick].repeats.append(repeat)
        worst, median, best = (f(theirs["scores"]) for f in (min, statistics.median, max))
        pruned = sum(trial["state"] == "pruned" for trial in ours["trials"])
        print(
            f"{task}, seed {seed}: the grid scores {worst:,.0f} to {best:,.0f}, with a median of "
            f"{median:,.0f}, and picks {theirs['winner']}. The search prunes {pruned} of "
            f"{len(ours['trials'])} trials, and picks {ours['winner']}.",
            flush=True,
        )
    return list(comparisons.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "serve.log").open("w") as log:
        site = Site(Path(folder))
        site.environment["PYTHONPATH"] = str(Path(__file__).parents[2])
        try:
            _, client = site.serve(log, allowed_modules="benchmarks")
            results = [
                x for task in arguments.tasks for x in compare(client, task, arguments.seeds)
            ]
        finally:
            site.close()
    print("", HEADER, *(result.row() for result in results), sep="\n")
    return int(any(result.misses for result in results if result.pick == SEARCH))


if __name__ == "__main__":
    sys.exit(main())
