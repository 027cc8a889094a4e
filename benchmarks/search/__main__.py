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

# Each of the search's two picks, with the steps that it took to make it.
PICKS = {"Best trial": ("best_trial", "trial_steps"), "Best finalist": ("winner", "env_steps")}


def compare(client: Client, task: str, seeds: list[int]) -> list[Comparison]:
    comparisons = {pick: Comparison(task, pick, []) for pick in PICKS}
    for seed in seeds:
        theirs, ours = grid(client, task, seed), search(client, task, seed)
        to_reach = fresh_scores(client, task, seed, theirs["winner"])
        for pick, (values, steps) in PICKS.items():
            scores = fresh_scores(client, task, seed, ours[values])
            repeat = Repeat(ours[steps] / theirs["env_steps"], scores, to_reach)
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
    return int(any(result.misses for result in results))


if __name__ == "__main__":
    sys.exit(main())
