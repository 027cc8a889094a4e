"""Holds one agent's results against d3rlpy's."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.saved_runs import Result

LEAST_SHARE, MOST_TIME = 0.95, 1.0
HEADER = (
    f"| Agent | Return | d3rlpy's | Share above random play, at least {LEAST_SHARE:g} "
    f"| Seconds | d3rlpy's | Ratio, at most {MOST_TIME:g} | Mark |\n" + "|---" * 8 + "|"
)


class Comparison(NamedTuple):
    """Both marks are on means over the seeds."""

    agent: str
    ours: Sequence[Result]
    theirs: Sequence[Result]
    random: float

    @property
    def gains(self) -> tuple[float, float]:
        """Our mean return above random play, and theirs."""
        return _mean(self.ours, "score") - self.random, _mean(self.theirs, "score") - self.random

    @property
    def time_ratio(self) -> float:
        return _mean(self.ours, "seconds") / _mean(self.theirs, "seconds")

    @property
    def is_met(self) -> bool:
        ours, theirs = self.gains
        return ours > 0 and ours >= LEAST_SHARE * theirs and self.time_ratio <= MOST_TIME

    def row(self) -> str:
        ours, theirs = self.gains
        cells = [
            f"`{self.agent}`",
            *(_spread(side, "score") for side in (self.ours, self.theirs)),
            f"{ours / theirs:.2f}" if theirs > 0 else "d3rlpy did not learn",
            *(_spread(side, "seconds") for side in (self.ours, self.theirs)),
            f"{self.time_ratio:.2f}",
            "Met" if self.is_met else "MISSED",
        ]
        return f"| {' | '.join(cells)} |"


def _mean(results: Sequence[Result], key: str) -> float:
    return fmean(result[key] for result in results)


def _spread(results: Sequence[Result], key: str) -> str:
    values = [result[key] for result in results]
    return f"{fmean(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"
