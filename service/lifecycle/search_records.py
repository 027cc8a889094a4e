"""What the controller stores about a search: all that it needs to go on after a restart."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.references import References
from replayforge.api_schema.search import PRUNED, Search, Stage, Trial
from replayforge.api_schema.search_resolution import FINAL_RATE, RATE
from replayforge.api_schema.search_space import Space, size_of
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, State
from replayforge.api_schema.sweeps import FINALIST_SEEDS, SweepSpec
from replayforge.api_schema.variants import Values, Variant
from replayforge.protocol.messages import Estimate
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import ENDED, Record

WHOLE_RUN = 100  # a trial's progress is in percent of its `stop`
_SEED_COUNT = 2**32


class TrialRecord(Trial):
    reason: Reason | None = None  # why it failed
    progress: int = 0  # at its latest evaluation
    curve: tuple[tuple[int, float], ...] = ()  # the progress and score of each new best evaluation

    @property
    def has_ended(self) -> bool:
        return self.state in (*ENDED, PRUNED)

    @property
    def is_final(self) -> bool:
        """A failed trial may be resumed. One that succeeded keeps the score of its first end."""
        return self.experiment is None or (self.has_ended and self.state != State.FAILED)

    @property
    def final_score(self) -> float | None:
        return self.score if self.state == State.SUCCEEDED else None

    def best_until(self, progress: int) -> float | None:
        return next((score for at, score in reversed(self.curve) if at <= progress), None)

    def updated(self, run: Record | None) -> Self:
        """With the present state of its experiment, which is None once that is deleted."""
        changes: dict[str, Any] = {} if run else {"experiment": None}
        if run is None and not self.has_ended:
            changes |= {"state": State.CANCELLED, "message": "Its experiment was deleted."}
        elif run and not self.is_final:
            changes = {
                "state": PRUNED if run.is_pruned else run.state,
                "env_steps": run.progress.env_steps,
                "reason": run.reason if run.state == State.FAILED else None,
                "message": run.message if run.state in ENDED else None,
            }
            if run.state == State.SUCCEEDED:
                changes["score"] = score = run.final_score(run.spec.evaluation.metric)
                why_none = run.summary.message if run.summary else "It has no final score."
                changes["message"] = why_none if score is None else None
        return self.model_copy(update=changes)

    def with_evaluations(self, spec: ExperimentSpec, points: Sequence[CurvePoint]) -> Self:
        name = "estimated_return" if spec.has_only_logs else spec.evaluation.curve
        curve: list[tuple[int, float]] = []
        progress = 0
        for point in points:
            if (score := point.values.get(name)) is not None:
                progress = _progress(spec, point)
                if spec.has_only_logs and Estimate.model_validate(point.values).doubt:
                    continue
                if not curve or spec.evaluation.sign * (score - curve[-1][1]) > 0:
                    curve = [*(x for x in curve if x[0] < progress), (progress, score)]
        best = curve[-1][1] if curve else None
        return self.model_copy(update={"curve": tuple(curve), "progress": progress, "score": best})


def _progress(spec: ExperimentSpec, point: CurvePoint) -> int:
    """Towards the nearest limit."""
    limits = {clock: getattr(spec.stop, clock) for clock in ("env_steps", "updates", "seconds")}
    shares = [getattr(point, clock) / limit for clock, limit in limits.items() if limit]
    return round(WHOLE_RUN * max(shares, default=0))


class Result(BaseModel):
    """What a run that succeeded brings to a ranking."""

    score: float | None
    info: dict[str, float]

    @classmethod
    def of(cls, run: Record, metric: str) -> Self:
        info = run.progress.final_info if run.has_result else {}
        return cls(score=run.final_score(metric), info=info)


class SearchRecord(BaseModel):
    # What was asked for.
    base: dict[str, Any]
    ids: dict[str, dict[str, str]] = {}  # by field and name: what it meant at the submission
    space: Space
    tries_base_first: bool = False
    final_rate_share: float | None = None  # of the learning rate, if that falls in the base's run
    max_trials: int
    prune: bool
    finalists: int
    seed: int  # of the proposals, and of every trial
    seeds: list[int]  # of the finalists
    command: ProcessRef | None = None  # that runs it; None: the data folder's controller

    # How far it has come.
    stage: Stage = Stage.TRIALS
    state: State = State.QUEUED  # the sweep's, while none of its experiments is under way
    message: str = "Waits to start."
    trials: list[TrialRecord] = []
    results: dict[str, Result] = {}  # of each finalist's run at its first end; it may train on

    @classmethod
    def asked_for(
        cls, request: SweepSpec, space: Space, corners: list[Variant], command: ProcessRef | None
    ) -> Self:
        """The trials take the base's seed, or the next one that `seeds` does not list."""
        assert request.search
        onwards = (seed % _SEED_COUNT for seed in itertools.count(corners[0].specs[0].seed))
        seed = next(seed for seed in onwards if seed not in (request.seeds or ()))
        names: dict[str, dict[str, str]] = {}  # the store turns the values into ids
        for corner in corners:
            for field, name in corner.references.items():
                names.setdefault(field, {})[name] = name
        return cls(
            base=request.base,
            ids=names,
            space=space,
            tries_base_first=request.search.space is None,
            max_trials=request.search.trials,
            prune=request.search.prune,
            finalists=request.search.finalists,
            seed=seed,
            seeds=request.seeds or list(itertools.islice(onwards, FINALIST_SEEDS)),
            command=command,
        )

    @property
    def planned_trials(self) -> int:
        size = size_of(self.space) + self.tries_base_first if self.space else self.max_trials
        return int(min(self.max_trials, size))

    def resolve(self, references: References) -> References:
        return {field: self.ids[field][name] for field, name in references.items()}

    def finalist_values(self, sign: int) -> list[Values]:
        """Those of the best trials, and the base's, so that the pick has beaten the defaults."""
        scored = [trial for trial in self.trials if trial.final_score is not None]
        best = sorted(scored, key=lambda trial: -sign * (trial.score or 0))[: self.finalists]
        values = [trial.values for trial in best]
        return [*values, {}] if values and self.tries_base_first and {} not in values else values

    def with_final_rate(self, values: Values) -> Values:
        """A rate that a spec sets stays constant, but a trial's should fall as the base's does."""
        if self.final_rate_share is None or not isinstance(rate := values.get(RATE), float):
            return values
        return values | {FINAL_RATE: float(f"{rate * self.final_rate_share:.3g}")}

    def end(self, state: State, message: str) -> None:
        self.stage, self.state, self.message = Stage.ENDED, state, message

    def public(self) -> Search:
        return Search.model_validate(self.model_dump() | {"max_trials": self.planned_trials})
