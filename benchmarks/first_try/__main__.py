"""Trains each task with only `env` and `stop`: `python -m benchmarks.first_try [TASK ...]`.

With `--set`, or with seeds other than 0 to 2, it tunes: it prints each run's evaluations, saves
none of our runs, and leaves out the named agents and the peer unless `--learners` asks for them.
"""

import argparse
import sys

from benchmarks.first_try.peer import peer_results
from benchmarks.first_try.report import PEER, Outcome, figure, marks, tables
from benchmarks.first_try.scoring import Yardstick
from benchmarks.first_try.tasks import TASKS
from benchmarks.first_try.training import AUTOMATIC, spec_for, summarise
from benchmarks.saved_runs import Result, parse_arguments, runner
from replayforge.cli.specs import apply_overrides

SEEDS = [0, 1, 2]


def main() -> int:
    options = argparse.ArgumentParser(add_help=False)
    options.add_argument("--learners", nargs="+", help=f"{AUTOMATIC}, {PEER} or an agent's type")
    options.add_argument("--set", action="append", default=[], metavar="PATH=VALUE")
    arguments = parse_arguments(__doc__, TASKS, SEEDS, options)
    is_tuning = bool(arguments.set) or not set(arguments.seeds) <= set(SEEDS)
    learners = {name: arguments.learners or _usual(name, is_tuning) for name in arguments.tasks}
    outcomes = {
        name: Outcome(name, TASKS[name], Yardstick.of(TASKS[name]), {}) for name in learners
    }

    with runner(arguments.jobs, summarise, saves=not is_tuning) as start:
        pending = [
            (name, agent, seed, start(name, apply_overrides(spec, arguments.set)))
            for name in learners
            for agent in learners[name]
            if agent != PEER
            for seed in arguments.seeds
            for spec in [spec_for(TASKS[name], agent, seed)]
        ]
        for name, agent, seed, future in pending:
            _record(outcomes[name], agent, seed, future.get(), with_curve=is_tuning)
    for name, outcome in outcomes.items():
        if PEER in learners[name]:
            outcome.results[PEER] = []
            for seed, result in peer_results(name, arguments.seeds):
                _record(outcome, PEER, seed, result, with_curve=False)

    print(f"\n{tables(list(outcomes.values()))}\n")
    met = marks(list(outcomes.values()))
    for mark, is_met in met.items():
        print(f"{'Met' if is_met else 'MISSED'}: {mark}")
    return 0 if all(met.values()) else 1


def _usual(name: str, is_tuning: bool) -> list[str]:
    others = [*(named.type for named in TASKS[name].named_agents), PEER]
    return [AUTOMATIC] if is_tuning else [AUTOMATIC, *others]


def _record(outcome: Outcome, learner: str, seed: int, result: Result, with_curve: bool) -> None:
    outcome.results.setdefault(learner, []).append(result)
    score = f"{figure(result['score'])}, {outcome.yardstick.share(result['score']):.0%} of the gain"
    print(f"{outcome.name}, {learner} ({result['agent']}), seed {seed}: {score}", flush=True)
    if with_curve:
        print(
            "   ", "  ".join(f"{at}: {figure(value)}" for at, value in result["curve"]), flush=True
        )


if __name__ == "__main__":
    sys.exit(main())
