"""Tells failures with one common cause from those that the trials' own values brought about."""

from collections.abc import Sequence

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.search_space import Space
from replayforge.service.lifecycle.search_records import TrialRecord

FAILURES_IN_A_ROW = 5


def common_failure(space: Space, trials: Sequence[TrialRecord]) -> TrialRecord | None:
    """The last of a row of trials that failed for one reason, whatever their values."""
    row: list[TrialRecord] = []
    for trial in trials:
        if trial.reason is None and trial.experiment is None:
            continue  # it never ran, or was deleted
        has_failed = trial.reason not in (None, Reason.DIVERGED)
        row = [*(x for x in row if x.reason == trial.reason), trial] if has_failed else []
        if len(row) >= FAILURES_IN_A_ROW and not _has_culprit(space, row, trials):
            return trial
    return None


def _has_culprit(space: Space, failed: list[TrialRecord], trials: Sequence[TrialRecord]) -> bool:
    """Whether the failures share a choice, or a half of a range, with which nothing has worked."""
    worked = [trial for trial in trials if trial.score is not None and trial.reason is None]
    for path, dimension in space.items():
        bad, good = (
            {dimension.region(trial.values[path]) for trial in each if trial.values}
            for each in (failed, worked)
        )
        if len(bad) == 1 and len(dimension.extremes) > 1 and not bad & good:
            return True
    return False
