"""Cuts sorted steps into episodes, at changes of id, terminations and gaps in time."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from replayforge.datasets.limits import BadDataset
from replayforge.datasets.source import ReadReport
from replayforge.datasets.stored import Arrays
from replayforge.datasets.tabular.cells import quoted
from replayforge.datasets.tabular.sorting import SortedBatch
from replayforge.datasets.writer import PART_BYTES

GAP_STEPS = 1.5  # halfway between a row that is on time, and a missing row
_STANDS_OUT = 3  # times the size of the other rows' rewards


def step_dtype(observations: int, actions: int) -> np.dtype:
    return np.dtype(
        [
            ("observations", np.float32, (observations,)),
            ("actions", np.float64, (actions,)),
            ("rewards", np.float64),
            ("terminations", bool),
            ("truncations", bool),
        ]
    )


def median_interval(batches: Iterable[SortedBatch], column: str, has_ids: bool) -> float | None:
    """The usual time between an episode's steps. Refuses two steps at one time."""
    counts: Counter[float] = Counter()  # by the interval to 4 digits, which bounds its size
    examples: dict[float, float] = {}
    last_row = 0
    for batch in batches:
        if (is_repeat := batch.intervals == 0).any():
            index = is_repeat.argmax()
            advice = "in the same episode" if has_ids else "and no episode column tells them apart"
            raise BadDataset(
                f"row {batch.rows[index]}, column {quoted(column)}: the time is that of row "
                f"{batch.rows[index - 1] if index else last_row}, {advice}"
            )
        last_row = batch.rows[-1]
        values, repeats = np.unique(batch.intervals[batch.intervals < np.inf], return_counts=True)
        for value, count in zip(values.tolist(), repeats.tolist(), strict=True):
            counts[rounded := float(f"{value:.4g}")] += count
            examples.setdefault(rounded, float(f"{value:.6g}"))
    if not counts:
        return None
    ordered = sorted(counts)
    below = np.cumsum([counts[value] for value in ordered])
    return examples[ordered[np.searchsorted(below, below[-1] / 2)]]


class EpisodeCutter:
    def __init__(self, max_gap: float, report: ReadReport) -> None:
        self.gaps = 0
        self._sizes = np.zeros((2, 2))  # for used steps and for cut ones: their count and |reward|
        self._max_gap, self._report = max_gap, report

    def tables(self, batches: Iterable[SortedBatch]) -> Iterator[Arrays]:
        """Tables of whole episodes. One that outgrows a part is cut, to bound memory."""
        held: np.ndarray | None = None  # the steps of an episode that may go on
        for batch in batches:
            steps = batch.steps.copy() if held is None else np.concatenate([held, batch.steps])
            intervals = batch.intervals[1:] if held is None else batch.intervals
            before = steps[len(steps) - len(intervals) - 1 : -1]
            is_new, is_late = np.isinf(intervals), intervals > self._max_gap
            before["truncations"] = (is_new | is_late) & ~before["terminations"]
            self.gaps += int((before["truncations"] & ~is_new).sum())
            ends = np.flatnonzero((steps["terminations"] | steps["truncations"])[:-1])
            if len(ends):
                yield self._tallied(steps[: ends[-1] + 1])
            held = steps[ends[-1] + 1 :] if len(ends) else steps
            if held.nbytes > PART_BYTES:
                # The last row gives this piece its final observation, and starts the next piece.
                piece, held = held, held[-1:].copy()
                piece["terminations"][-1] = False
                self._report.skipped_steps["no_next_observation"] -= 1
                yield _table(piece)
        if held is not None:
            yield self._tallied(held)

    def require_rewards_kept(self) -> None:
        """Refuses a table that pays in its episodes' last rows, which a truncation leaves out."""
        (used, kept_reward), (cut, lost_reward) = self._sizes
        if (
            cut > 1
            and lost_reward > kept_reward
            and lost_reward * used > _STANDS_OUT * kept_reward * cut
        ):
            raise BadDataset(
                "most of the reward is in the episodes' last rows, which count only if the episode "
                "terminates there; give the option terminated a column that is true in those rows"
            )

    def _tallied(self, steps: np.ndarray) -> Arrays:
        table = _table(steps)
        for row, is_cut in enumerate((~table["truncations"], table["truncations"])):
            self._sizes[row] += is_cut.sum(), np.abs(table["rewards"][is_cut]).sum()
        return table


def _table(steps: np.ndarray) -> Arrays:
    table = {name: steps[name].copy() for name in steps.dtype.names or ()}
    table["truncations"][-1] = not table["terminations"][-1]
    return table
