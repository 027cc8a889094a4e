"""What the controller stores about a sweep, and the summary that it computes from the runs."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from replayforge.analysis.statistics import bootstrap_interval, interquartile_mean
from replayforge.api_schema.search import PRUNED, Stage
from replayforge.api_schema.sections.evaluation import Direction
from replayforge.api_schema.status import State
from replayforge.api_schema.sweeps import SettingSummary, Sweep, SweepEntry
from replayforge.api_schema.tokens import ADMIN
from replayforge.api_schema.variants import Values
from replayforge.service.lifecycle.records import Record, SweepRef
from replayforge.service.lifecycle.search_records import Result, SearchRecord

_ENTRY_FIELDS = {"id", "name", "owner", "max_concurrent", "created_at", "metric", "direction"}


class Setting(BaseModel):
    values: Values
    experiments: list[str]


class Member(NamedTuple):
    """As much of a sweep's experiment as a list of sweeps needs."""

    state: str  # or `pruned`
    score: float | None  # by the sweep's metric


class SweepRecord(BaseModel):
    id: str
    name: str
    owner: str = ADMIN
    max_concurrent: int
    created_at: datetime
    metric: str = "return"
    direction: Direction = "max"
    settings: list[Setting] = []  # the points of a grid, or the finalists of a search
    search: SearchRecord | None = None
    version: int = 0

    @property
    def ref(self) -> SweepRef:
        return SweepRef(id=self.id, max_concurrent=self.max_concurrent)

    @property
    def sign(self) -> int:
        """The factor that makes a better score the larger."""
        return 1 if self.direction == "max" else -1

    @property
    def experiments(self) -> list[str]:
        trials = [x.experiment for x in self.search.trials if x.experiment] if self.search else []
        return trials + [id_ for setting in self.settings for id_ in setting.experiments]

    @property
    def needs(self) -> set[str]:
        """The ids of the datasets and experiments that a search's later runs refer to."""
        by_field = self.search.ids.values() if self.search else ()
        return {id_ for ids in by_field for id_ in ids.values()}

    def entry(self, state: State, members: Mapping[str, Member]) -> SweepEntry:
        """`members` holds the sweep's experiments that still exist."""
        states = Counter(member.state for member in members.values())
        best, _ = self._best(members)
        return SweepEntry(
            **self.model_dump(include=_ENTRY_FIELDS),
            state=state,
            states={str(name): states[name] for name in (*State, PRUNED) if name in states},
            planned=len(members) + self._to_come(),
            best=best,
        )

    def public(self, state: State, records: Mapping[str, Record]) -> Sweep:
        """`records` holds the sweep's experiments that still exist."""
        members = {
            id_: Member(PRUNED if run.is_pruned else run.state, run.final_score(self.metric))
            for id_, run in records.items()
        }
        summary = [self._summarise(setting, records, members) for setting in self.settings]
        summary.sort(key=lambda setting: self._rank(setting.iqm, setting.failed))
        _, winner = self._best(members)
        search = self.search and self.search.model_copy()
        if search:
            search.trials = [x.updated(records.get(x.experiment or "")) for x in search.trials]
        return Sweep(
            **dict(self.entry(state, members)),
            experiments=[id_ for id_ in self.experiments if id_ in records],
            summary=summary,
            best_spec=records[winner].resubmission() if winner else None,
            search=search and search.public(),
        )

    def _rank(self, score: float | None, failed: int = 0) -> tuple[float, float]:
        """Lower is better. A search's pick must not be one that fails on some seeds."""
        if score is None:
            return math.inf, math.inf
        return failed if self.search else 0, -self.sign * score

    def _outcomes(self, members: Mapping[str, Member]) -> tuple[dict[str, float], set[str]]:
        """The scores, and the ids that failed. In a search, so did a run that gave no score."""
        first = {id_: Member(State.SUCCEEDED, x.score) for id_, x in self._first_results.items()}
        ranked = {id_: first.get(id_, member) for id_, member in members.items()}
        scores = {id_: x.score for id_, x in ranked.items() if x.score is not None}
        ends = (State.FAILED, State.SUCCEEDED) if self.search else (State.FAILED,)
        return scores, {id_ for id_, x in ranked.items() if x.state in ends} - scores.keys()

    @property
    def _first_results(self) -> Mapping[str, Result]:
        return self.search.results if self.search else {}

    def _summarise(
        self, setting: Setting, records: Mapping[str, Record], members: Mapping[str, Member]
    ) -> SettingSummary:
        ids = [id_ for id_ in setting.experiments if id_ in records]
        by_id, failed = self._outcomes({id_: members[id_] for id_ in ids})
        scores = list(by_id.values())
        results = (self._first_results.get(x) or Result.of(records[x], self.metric) for x in ids)
        infos = [result.info for result in results]
        keys = dict.fromkeys(key for info in infos for key in info)
        low, high = bootstrap_interval(scores) if len(scores) > 1 else (None, None)
        return SettingSummary(
            values=setting.values,
            experiments=ids,
            scores=scores,
            failed=len(failed),
            iqm=interquartile_mean(scores) if scores else None,
            low=low,
            high=high,
            info={key: interquartile_mean([x[key] for x in infos if key in x]) for key in keys},
        )

    def _best(self, members: Mapping[str, Member]) -> tuple[float | None, str | None]:
        """The best setting's score, or else the best trial's, and one of its experiments."""
        scores, failed = self._outcomes(members)
        ranked = []
        for setting in self.settings:
            if ids := [id_ for id_ in setting.experiments if id_ in scores]:
                iqm = interquartile_mean([scores[id_] for id_ in ids])
                ranked.append((iqm, len(failed.intersection(setting.experiments)), ids[0]))
        if self.search and not ranked:
            firsts = {x.experiment: x.final_score for x in self.search.trials if x.is_final}
            trials = (x.experiment or "" for x in self.search.trials if x.experiment in members)
            found = ((firsts.get(id_, scores.get(id_)), id_) for id_ in trials)
            ranked = [(score, 0, id_) for score, id_ in found if score is not None]
        if not ranked:
            return None, None
        score, _, winner = min(ranked, key=lambda entry: self._rank(*entry[:2]))
        return score, winner

    def _to_come(self) -> int:
        """The most experiments that a search has yet to make."""
        if not (search := self.search) or search.stage != Stage.TRIALS:
            return 0
        trials = search.planned_trials
        finalists = min(search.finalists + search.tries_base_first, trials)
        return trials - len(search.trials) + finalists * len(search.seeds)
