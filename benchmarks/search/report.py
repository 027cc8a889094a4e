"""Judges a search against the grid, over a task's repeats."""

import statistics
from typing import NamedTuple

MOST_STEPS = 0.4  # as a share of the grid's
MARGIN = 0.02  # of the score of the grid's winner; about half of one run's noise
HEADER = (
    "| Task | Pick | Steps, as a share of the grid's | Score | The grid's winner "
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
    def to_reach(self) -> float:
        return statistics.mean(score for repeat in self.repeats for score in repeat.theirs)

    @property
    def differences(self) -> list[float]:
        """For each repeat, as a share of the score to reach."""
        gaps = (statistics.mean(x.ours) - statistics.mean(x.theirs) for x in self.repeats)
        return [gap / abs(self.to_reach) for gap in gaps]

    @property
    def misses(self) -> list[str]:
        is_short = statistics.mean(self.differences) < -MARGIN
        return ["steps"] * (self.step_share > MOST_STEPS) + ["score"] * is_short

    def row(self) -> str:
        shares = ", ".join(f"{repeat.step_share:.0%}" for repeat in self.repeats)
        ours = statistics.mean(score for repeat in self.repeats for score in repeat.ours)
        gaps = ", ".join(f"{gap:+.1%}" for gap in self.differences)
        mark = f"**Missed**: {' and '.join(self.misses)}" if self.misses else "Met"
        cells = [f"`{self.task}`", self.pick, f"{self.step_share:.1%} ({shares})", f"{ours:,.0f}"]
        cells += [
            f"{self.to_reach:,.0f}",
            f"{statistics.mean(self.differences):+.1%} ({gaps})",
            mark,
        ]
        return f"| {' | '.join(cells)} |"
