"""One step of a search: from its record and its experiments, what to prune and what to queue."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.references import with_references
from replayforge.api_schema.search import PRUNED, Stage
from replayforge.api_schema.search_resolution import default_space, final_rate_share
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, State
from replayforge.api_schema.variants import Template, Values, Variant, label, run_name
from replayforge.service.lifecycle.records import ENDED, UNDER_WAY, Record
from replayforge.service.lifecycle.search_records import Result, SearchRecord, TrialRecord
from replayforge.service.lifecycle.sweep_records import Setting, SweepRecord
from replayforge.service.search.failures import common_failure


class Observed(NamedTuple):
    runs: Mapping[str, Record]  # those of `watched` that have not been deleted
    evaluations: Mapping[str, Sequence[CurvePoint]]  # of the trials among them


@dataclass
class Step:
    sweep: SweepRecord  # the next record
    new: list[Record] = field(default_factory=list)  # to be stored with it
    pruned: dict[str, str] = field(default_factory=dict)  # why, by the experiment's id


def watched(sweep: SweepRecord) -> list[str]:
    """The experiments that the next step depends on."""
    trials = sweep.search.trials if sweep.search else []
    settled = {trial.experiment for trial in trials if trial.is_final}
    return [id_ for id_ in sweep.experiments if id_ not in settled]


def decide(sweep: SweepRecord, observed: Observed, template: Template) -> Step:
    """Pure: `sweep` is not changed, and the same arguments give the same trials and ids."""
    assert sweep.search
    search = sweep.search.model_copy()
    search.trials = [_updated(trial, observed) for trial in search.trials]
    step = Step(sweep.model_copy(update={"search": search}))
    if search.stage == Stage.TRIALS:
        _advance_trials(step, search, observed, template)
    elif search.stage == Stage.FINALISTS:
        _advance_finalists(step, search, observed)
    return step


def _updated(trial: TrialRecord, observed: Observed) -> TrialRecord:
    if trial.is_final or not trial.experiment:
        return trial
    if run := observed.runs.get(trial.experiment):
        trial = trial.with_evaluations(run.spec, observed.evaluations.get(run.id, ()))
    return trial.updated(run)


def _advance_trials(
    step: Step, search: SearchRecord, observed: Observed, template: Template
) -> None:
    _follow_base(search, observed, template)
    if search.prune:
        _prune(step, search)
    failure = common_failure(search.space, search.trials)
    if not search.space:  # every trial is the base, and would fail alike
        failure = next((x for x in search.trials if x.state == State.FAILED), None)
    has_more = len(search.trials) < search.planned_trials and not failure
    if has_more and _has_room(search, step.sweep.max_concurrent):
        _add_trial(step, search, template)
    waiting = [trial for trial in search.trials if not trial.has_ended]
    if not (waiting or has_more):
        _choose_finalists(step, search, template, failure)
        return
    message = f"{len(search.trials) - len(waiting)} of {search.planned_trials} trials have ended."
    _go_on(search, [] if has_more and search.space else [x.state for x in waiting], message)


def _follow_base(search: SearchRecord, observed: Observed, template: Template) -> None:
    """Completes a default search from the base's own trial, once that has an agent."""
    runs = (observed.runs.get(x.experiment or "") for x in search.trials if not x.values)
    if spec := next((run.spec for run in runs if run and not run.spec.awaits_agent), None):
        search.space = search.space or default_space(template, spec)
        search.final_rate_share = final_rate_share(template, spec)


def _has_room(search: SearchRecord, max_concurrent: int) -> bool:
    """Only one trial waits in the queue, so that the next is proposed from the latest results."""
    if not search.space:
        return all(trial.has_ended for trial in search.trials)
    states = [trial.state for trial in search.trials if trial.state in UNDER_WAY]
    return State.QUEUED not in states and len(states) < max_concurrent


def _prune(step: Step, search: SearchRecord) -> None:
    for trial in search.trials:
        if trial.state != State.RUNNING or trial.score is None or not trial.experiment:
            continue
        from replayforge.service.search.study import is_hopeless  # Optuna is slow to load

        if is_hopeless(trial, search.trials, step.sweep.sign):
            step.pruned[trial.experiment] = (
                f"Pruned at {trial.progress}% of the run: its best {step.sweep.metric} so far, "
                f"{trial.score:,.6g}, was behind the finished trials' median at that point."
            )


def _add_trial(step: Step, search: SearchRecord, template: Template) -> None:
    from replayforge.service.search.study import propose

    values: Values = {}
    if search.space and (search.trials or not search.tries_base_first):
        values = propose(search.space, search.trials, step.sweep.sign, search.seed)
    trial = TrialRecord(number=len(search.trials), values=values, experiment=None)
    search.trials.append(trial)
    try:
        variant = _variant(search, template, values)
    except InvalidInput as error:
        trial.state, trial.message = State.FAILED, f"The values give no valid spec: {error}"
        return
    name = run_name(step.sweep.name, f"{label(values)} trial={trial.number}")
    spec = variant.specs[0].replace(name=name, seed=search.seed)
    trial.experiment = _queue(step, search, variant, spec, f"trial {trial.number}")


def _variant(search: SearchRecord, template: Template, values: Values) -> Variant:
    return template.variant(search.with_final_rate(values))._replace(values=values)


def _choose_finalists(
    step: Step, search: SearchRecord, template: Template, failure: TrialRecord | None
) -> None:
    if not (best := search.finalist_values(step.sweep.sign)):
        _end_without_score(search, failure)
        return
    variants = [
        _variant(search, template, x).with_seeds(step.sweep.name, search.seeds) for x in best
    ]
    step.sweep.settings = [Setting(values=values, experiments=[]) for values in best]
    for index in range(len(search.seeds)):  # seed by seed, so that early results cover them all
        for rank, variant in enumerate(variants):
            id_ = _queue(step, search, variant, variant.specs[index], f"finalist {rank} {index}")
            step.sweep.settings[rank].experiments.append(id_)
    search.stage = Stage.FINALISTS
    _go_on(search, [], _finalists_message(search, 0, len(step.new)))


def _end_without_score(search: SearchRecord, failure: TrialRecord | None) -> None:
    unscored = [x for x in search.trials if x.state not in (State.CANCELLED, PRUNED)]
    if failure:
        search.end(State.FAILED, f"The trials fail, whatever their values: {failure.message}")
    elif unscored:
        search.end(State.FAILED, f"No trial has a score. The last: {unscored[-1].message}")
    else:
        search.end(State.CANCELLED, "Every trial was cancelled.")


def _advance_finalists(step: Step, search: SearchRecord, observed: Observed) -> None:
    ids = [id_ for setting in step.sweep.settings for id_ in setting.experiments]
    runs = [observed.runs[id_] for id_ in ids if id_ in observed.runs]
    unscored = [run for run in runs if run.state != State.CANCELLED]
    new = {x.id: Result.of(x, step.sweep.metric) for x in runs if x.state == State.SUCCEEDED}
    search.results = new | search.results
    if waiting := [run.state for run in runs if run.state not in ENDED]:
        _go_on(search, waiting, _finalists_message(search, len(runs) - len(waiting), len(runs)))
    elif any(result.score is not None for result in search.results.values()):
        message = f"The best of {len(search.trials)} trials are ranked on fresh seeds."
        search.end(State.SUCCEEDED, message + _early_end(search))
    elif unscored:
        why = (unscored[-1].summary or unscored[-1]).message
        search.end(State.FAILED, f"No finalist has a score. The last: {why}")
    else:
        search.end(State.CANCELLED, "Every finalist was cancelled.")


def _finalists_message(search: SearchRecord, ended: int, total: int) -> str:
    progress = f"{ended} of {total} runs of the best trials on fresh seeds have ended."
    return progress + _early_end(search)


def _early_end(search: SearchRecord) -> str:
    failure = common_failure(search.space, search.trials)
    is_early = len(search.trials) < search.planned_trials
    return (
        f" Trials stopped early, as they failed: {failure.message}" if failure and is_early else ""
    )


def _go_on(search: SearchRecord, waiting: Sequence[str], message: str) -> None:
    """`waiting` has the state of each experiment that the search cannot go on without."""
    is_held_up = set(waiting) == {State.SUSPENDED}
    search.state = State.SUSPENDED if is_held_up else State.RUNNING
    search.message = message + " Resume or cancel the suspended ones." * is_held_up


def _queue(
    step: Step, search: SearchRecord, variant: Variant, spec: ExperimentSpec, role: str
) -> str:
    sweep = step.sweep
    seed: dict[str, Any] = (
        {"seed": spec.seed} if spec.seed != variant.document.get("seed", 0) else {}
    )
    record = Record(
        id=hashlib.sha256(f"{sweep.id} {role}".encode()).hexdigest()[: len(sweep.id)],
        spec=with_references(spec, search.resolve(variant.references)),
        submitted_spec=variant.document | seed,
        owner=sweep.owner,
        command=search.command,
        sweep=sweep.ref,
        queued_at=sweep.created_at,  # a search keeps its place in the queue, as a grid does
    )
    step.new.append(record)
    return record.id
