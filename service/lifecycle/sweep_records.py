"""What the controller stores about a sweep, and the summary that it computes from the runs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from replayforge.analysis.statistics import bootstrap_interval, interquartile_mean
from replayforge.api_schema.status import State
from replayforge.api_schema.sweeps import SettingSummary, Sweep, SweepEntry, Values
from replayforge.service.lifecycle.records import UNDER_WAY, Record


class Setting(BaseModel):
    values: Values
    experiments: list[str]


class SweepRecord(SweepEntry):
    settings: list[Setting]

    @property
    def experiments(self) -> list[str]:
        return [id_ for setting in self.settings for id_ in setting.experiments]

    def public(self, records: Mapping[str, Record]) -> Sweep:
        """`records` holds the sweep's experiments that still exist."""
        by_success = {record.spec.evaluation.metric for record in records.values()} == {"success"}
        summary = [
            _summarise(s.values, [records[i] for i in s.experiments if i in records], by_success)
            for s in self.settings
        ]
        summary.sort(key=lambda setting: math.inf if setting.iqm is None else -setting.iqm)
        states = Counter(record.state for record in records.values())
        return Sweep(
            **self.model_dump(exclude={"settings"}),
            state=_sweep_state(set(states)),
            states={str(state): states[state] for state in State if state in states},
            experiments=[id_ for id_ in self.experiments if id_ in records],
            metric="success" if by_success else "return",
            summary=summary,
        )


def _summarise(values: Values, records: Sequence[Record], by_success: bool) -> SettingSummary:
    finished = [record.progress for record in records if record.state == State.SUCCEEDED]
    found = [run.final_success_rate if by_success else run.final_return for run in finished]
    scores = [score for score in found if score is not None]
    low, high = bootstrap_interval(scores) if len(scores) > 1 else (None, None)
    return SettingSummary(
        values=values,
        experiments=[record.id for record in records],
        scores=scores,
        failed=sum(record.state == State.FAILED for record in records),
        iqm=interquartile_mean(scores) if scores else None,
        low=low,
        high=high,
    )


def _sweep_state(states: set[State]) -> State:
    if states & set(UNDER_WAY):
        return State.QUEUED if states == {State.QUEUED} else State.RUNNING
    by_precedence = (State.SUSPENDED, State.CANCELLED, State.FAILED, State.SUCCEEDED)
    return next((state for state in by_precedence if state in states), State.CANCELLED)
