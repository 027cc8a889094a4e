"""Compares two players over the episodes that both played, which takes out the episodes' luck."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from replayforge.analysis.statistics import mean_interval

Values = Sequence[float | None]  # one for each episode, in the order of their seeds
_ROUNDING = 1e-6  # relative; rewards are often float32


class Lead(NamedTuple):
    """By how much one player is better than another, with a 95% interval."""

    mean: float
    low: float
    high: float
    episodes: int

    @property
    def is_clear(self) -> bool:
        return self.low > 0

    @property
    def is_settled(self) -> bool:
        """Stricter than `is_clear`, or stopping at the first lucky moment would fake a lead."""
        return self.high <= 0 or self.low > self.mean / 2


def gains(ours: Values, theirs: Values, sign: int) -> list[float]:
    """By how much `ours` is better in each shared episode. `sign` is -1 if less is better."""
    return [
        0.0 if math.isclose(our, their, rel_tol=_ROUNDING) else sign * (our - their)
        for our, their in zip(ours, theirs, strict=False)
        if our is not None and their is not None
    ]


def lead(ours: Values, theirs: Values, sign: int) -> Lead | None:
    """None if no episode gave both a value."""
    if not (each := gains(ours, theirs, sign)):
        return None
    return Lead(fmean(each), *mean_interval(each), len(each))
