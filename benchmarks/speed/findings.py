"""The results of a benchmark row, and their Markdown table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

REPEATS = 3


class Finding(NamedTuple):
    """One figure beside another from the same run, and the mark for their ratio."""

    work: str
    unit: str
    ours: float
    rival: str
    theirs: float
    bound: Literal["at least", "at most"]
    mark: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def holds(self) -> bool:
        return self.ratio >= self.mark if self.bound == "at least" else self.ratio <= self.mark


@dataclass
class Outcome:
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)  # figures that have no mark, as Markdown
    raw: dict[str, Any] = field(default_factory=dict)


def figure(value: float) -> str:
    """Formats a number to three significant digits."""
    if not math.isfinite(value) or not value:
        return f"{value:g}"
    decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, decimals):,.{max(0, decimals)}f}"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    names, *lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([names, "|---" * (names.count("|") - 1) + "|", *lines])


def findings_table(findings: Iterable[Finding]) -> str:
    rows = (
        (
            f"{x.work}: {x.unit}",
            figure(x.ours),
            f"{x.rival}: {figure(x.theirs)}",
            f"{x.ratio:.2f}",
            f"{x.bound} {x.mark:g}{'' if x.holds else ': **missed**'}",
        )
        for x in findings
    )
    return table(("Work", "Replayforge", "Against", "Ratio", "Mark"), rows)
