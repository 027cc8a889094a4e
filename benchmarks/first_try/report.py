"""The benchmark's marks, and its tables in Markdown."""

from statistics import median
from typing import NamedTuple

from benchmarks.first_try.scoring import Yardstick
from benchmarks.first_try.task import Task
from benchmarks.first_try.training import AUTOMATIC
from benchmarks.saved_runs import Result

PEER = "peer"
LEAST_SHARE = 0.9


class Outcome(NamedTuple):
    name: str
    task: Task
    yardstick: Yardstick
    results: dict[str, list[Result]]  # by learner; an empty list if it cannot take the task

    def median(self, learner: str) -> float:
        return median(result["score"] for result in self.results[learner])


def marks(outcomes: list[Outcome]) -> dict[str, bool]:
    """Whether each mark is met, of those whose learners ran."""
    met = {}
    for outcome in outcomes:
        name, task, yardstick, results = outcome
        if AUTOMATIC in results:
            score = outcome.median(AUTOMATIC)
            met[f"{name}: {LEAST_SHARE:.0%} of the gain"] = yardstick.share(score) >= LEAST_SHARE
            if task.must_beat_reference:
                met[f"{name}: above the rule"] = score > yardstick.reference
        for agent, _, least in task.named_agents:
            if agent in results:
                met[f"{name}: {least:,g} with {agent}"] = outcome.median(agent) >= least
    compared = [x for x in outcomes if AUTOMATIC in x.results and x.results.get(PEER)]
    if compared:
        ahead = sum(x.median(AUTOMATIC) > x.median(PEER) for x in compared)
        met[f"ahead of the peer on most: {ahead} of {len(compared)}"] = ahead > len(compared) / 2
    return met


def tables(outcomes: list[Outcome]) -> str:
    """One for the automatic agent and the peer, and one for the agents that must be named."""
    tasks = [
        ["Task", "Held out", "Steps", "Random", "Reference", "Replayforge", "Stable-Baselines3"],
        *(
            [
                x.name,
                "Yes" if x.task.is_held_out else "No",
                f"{x.task.env_steps:,}",
                figure(x.yardstick.random),
                f"{'Optimum' if x.task.is_optimal else 'Rule'}: {figure(x.yardstick.reference)}",
                _cell(x, AUTOMATIC),
                _cell(x, PEER),
            ]
            for x in outcomes
        ),
    ]
    named = [
        [x.name, f"{steps:,}", figure(least), _cell(x, agent)]
        for x in outcomes
        for agent, steps, least in x.task.named_agents
        if agent in x.results
    ]
    shown = [tasks, [["Task", "Steps", "Mark", "Named agent"], *named]] if named else [tasks]
    return "\n\n".join(map(_markdown, shown))


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _cell(outcome: Outcome, learner: str) -> str:
    results = outcome.results.get(learner)
    if not results:
        return "" if results is None else "Cannot"
    scores, middle = [result["score"] for result in results], outcome.median(learner)
    agents = ", ".join(sorted({f"`{result['agent']}`" for result in results}))
    spread = f"{figure(middle)} ({figure(min(scores))} to {figure(max(scores))})"
    return f"**{outcome.yardstick.share(middle):.0%}**, {agents}: {spread}"


def _markdown(rows: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])
