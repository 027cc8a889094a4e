"""What the controller stores about a sweep, and the summary that it computes from the runs."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from pydantic import BaseModel

from replayforge.analysis.statistics import bootstrap_interval, interquartile_mean
from replayforge.api_schema.sections.evaluation import INFO_PREFIX, EvaluationSpec
from replayforge.api_schema.status import Progress, State
from replayforge.api_schema.summary import Verdict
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
        ranking = _shared_ranking(record.spec.evaluation for record in records.values())
        metric, sign = ranking.metric, ranking.sign
        summary = [
            _summarise(s.values, [records[i] for i in s.experiments if i in records], metric)
            for s in self.settings
        ]
        summary.sort(key=lambda setting: math.inf if setting.iqm is None else -sign * setting.iqm)
        states = Counter(record.state for record in records.values())
        return Sweep(
            **self.model_dump(exclude={"settings"}),
            state=_sweep_state(set(states)),
            states={str(state): states[state] for state in State if state in states},
            experiments=[id_ for id_ in self.experiments if id_ in records],
            metric=metric,
            direction=ranking.direction,
            summary=summary,
        )


def _shared_ranking(evaluations: Iterable[EvaluationSpec]) -> EvaluationSpec:
    """One of the evaluations, if all agree on what is best. Otherwise the highest return is."""
    distinct = {
        (each.metric, each.direction, each.info.get(each.metric.removeprefix(INFO_PREFIX))): each
        for each in evaluations
    }
    return distinct.popitem()[1] if len(distinct) == 1 else EvaluationSpec()


def _final_score(run: Progress, metric: str) -> float | None:
    if metric.startswith(INFO_PREFIX):
        return run.final_info.get(metric.removeprefix(INFO_PREFIX))
    return run.final_success_rate if metric == "success" else run.final_return


def _summarise(values: Values, records: Sequence[Record], metric: str) -> SettingSummary:
    finished = [
        record.progress
        for record in records
        if record.state == State.SUCCEEDED
        and not (record.summary and record.summary.verdict == Verdict.LEFT_THE_DATA)  # worthless
    ]
    scores = [score for run in finished if (score := _final_score(run, metric)) is not None]
    infos = [run.final_info for run in finished]
    keys = dict.fromkeys(key for info in infos for key in info)
    low, high = bootstrap_interval(scores) if len(scores) > 1 else (None, None)
    return SettingSummary(
        values=values,
        experiments=[record.id for record in records],
        scores=scores,
        failed=sum(record.state == State.FAILED for record in records),
        iqm=interquartile_mean(scores) if scores else None,
        low=low,
        high=high,
        info={key: interquartile_mean([x[key] for x in infos if key in x]) for key in keys},
    )


def _sweep_state(states: set[State]) -> State:
    if states & set(UNDER_WAY):
        return State.QUEUED if states == {State.QUEUED} else State.RUNNING
    by_precedence = (State.SUSPENDED, State.CANCELLED, State.FAILED, State.SUCCEEDED)
    return next((state for state in by_precedence if state in states), State.CANCELLED)
