"""Judges a search against the grid, over a task's repeats."""

import math
import statistics
from typing import NamedTuple

MOST_STEPS = 0.4  # as a share of the grid's
HEADER = (
    "| Task | The search's pick | Steps, as a share of the grid's | Score | The grid's winner "
    "| Difference | Mark |\n|---|---|---|---|---|---|---|"
)


class Repeat(NamedTuple):
    step_share: float
    ours: list[float]  # the pick's score on each scoring seed
    theirs: list[float]  # the grid's winner's, on the same seeds


class Comparison(NamedTuple):
    task: str
    pick: str
    repeats: list[Repeat]

    @property
    def step_share(self) -> float:
        return statistics.mean(repeat.step_share for repeat in self.repeats)

    @property
    def difference(self) -> tuple[float, float]:
        """The mean over all pairs of runs, and its standard error."""
        pairs = [a - b for x in self.repeats for a, b in zip(x.ours, x.theirs, strict=True)]
        return statistics.mean(pairs), statistics.stdev(pairs) / math.sqrt(len(pairs))

    @property
    def misses(self) -> list[str]:
        """The score is reached unless it is lower by more than one standard error."""
        mean, error = self.difference
        return ["steps"] * (self.step_share > MOST_STEPS) + ["score"] * (mean < -error)

    def row(self) -> str:
        shares = ", ".join(f"{repeat.step_share:.0%}" for repeat in self.repeats)
        ours = statistics.mean(score for repeat in self.repeats for score in repeat.ours)
        mean, error = self.difference
        mark = f"**Missed**: {' and '.join(self.misses)}" if self.misses else "Met"
        cells = [f"`{self.task}`", self.pick, f"{self.step_share:.1%} ({shares})", f"{ours:,.0f}"]
        cells += [f"{ours - mean:,.0f}", f"{mean:+,.0f} ± {error:,.0f}", mark]
        return f"| {' | '.join(cells)} |"
