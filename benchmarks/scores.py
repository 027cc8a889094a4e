"""Trains the tuned examples of the standard tasks: `python -m benchmarks.scores [EXAMPLE ...]`.

A run of every example on the usual seeds also redraws `docs/scores.png`.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from benchmarks import curves
from benchmarks.saved_runs import SEEDS, Result, parse_arguments, runner
from harness.examples import example
from harness.lockstep import Run
from replayforge.protocol.artifacts import PolicyChoice
from replayforge.workers.envs.build import make_env
from replayforge.workers.evaluator.player import Player

PICTURE = Path(__file__).parents[1] / "docs" / "scores.png"
FRESH_EPISODES = 100


class Mark(NamedTuple):
    least: float
    over_seeds: Callable[[list[float]], float] = median

    def is_met(self, scores: list[float]) -> bool:
        return self.over_seeds(scores) >= self.least


MARKS = {
    "cartpole_dqn": Mark(475, over_seeds=min),
    "cartpole_rainbow": Mark(475, over_seeds=min),
    "acrobot": Mark(-80),
    "mountain_car": Mark(-110),
    "lunar_lander": Mark(200),
    "minatar": Mark(12),
    "pendulum_sac": Mark(-170),
    "pendulum_td3": Mark(-170),
}


def fresh_return(run: Run, choice: PolicyChoice) -> float:
    """An exported policy's mean return, from starts that neither trained nor picked it."""
    player = Player(run.artifacts.read(run.artifacts.policy(choice)))
    seeds = np.random.SeedSequence(run.spec.seed).generate_state(FRESH_EPISODES).tolist()
    with make_env(run.spec.env) as env:
        return mean(player.score(env, seed).total_reward for seed in seeds)


def summarise(name: str, run: Run) -> Result:
    scored, best = run.reports("scored"), fresh_return(run, "best")
    return {
        "best": best,
        "last": best if scored[-1].is_best else fresh_return(run, "latest"),
        "curve": [(report.position.env_steps, report.score.mean_return) for report in scored],
    }


def main() -> int:
    arguments = parse_arguments(__doc__, MARKS)
    with runner(arguments.jobs, summarise) as start:
        pending = {
            name: {seed: start(name, example(name) | {"seed": seed}) for seed in arguments.seeds}
            for name in arguments.tasks
        }
        met, panels = [], []
        for name, futures in pending.items():
            results = {seed: future.get() for seed, future in futures.items()}
            met.append(_report(name, results))
            panels.append(_panel(name, results))
    if (arguments.tasks, arguments.seeds) == (list(MARKS), SEEDS):
        curves.draw(panels, PICTURE)
    return 0 if all(met) else 1


def _report(name: str, results: dict[int, Result]) -> bool:
    for seed, result in results.items():
        print(f"{name}, seed {seed}: best {result['best']:.1f}, last {result['last']:.1f}")
    best, last = ([result[key] for result in results.values()] for key in ("best", "last"))
    print(f"| {name} | {_spread(best)} | {_spread(last)} |")
    mark = MARKS[name]
    verdict = "Met" if mark.is_met(best) else "MISSED"
    print(f"{verdict}: a {mark.over_seeds.__name__} of {mark.least:g} over seeds\n", flush=True)
    return mark.is_met(best)


def _spread(scores: list[float]) -> str:
    return f"{median(scores):.1f} ({min(scores):.1f} to {max(scores):.1f})"


def _panel(name: str, results: dict[int, Result]) -> curves.Panel:
    spec = example(name)
    points = np.array([result["curve"] for result in results.values()])  # [seeds, evaluations, 2]
    title = f"{spec['env']['id']}, {spec['agent']['type']}"
    return curves.Panel(title, points[0, :, 0], points[:, :, 1], MARKS[name].least)


if __name__ == "__main__":
    sys.exit(main())
