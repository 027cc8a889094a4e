"""Asks Optuna what to try and what to prune. Each answer comes from a study that is built anew
from the stored trials, so a restart loses nothing. Import this only when it is needed."""

import random
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from replayforge.api_schema.search import PRUNED
from replayforge.api_schema.search_space import Dimension, Space, key_of, size_of
from replayforge.api_schema.status import State
from replayforge.api_schema.variants import Values
from replayforge.service.lifecycle.search_records import TrialRecord

_RANDOM_TRIALS = 6  # that end before proposals learn from results
_FINISHED_BEFORE_PRUNING = 2
_FIRST_PRUNING, _LAST_PRUNING = 30, 80  # in percent of a run; exploration takes the first 20
_TRIES_FOR_NEW_VALUES = 5

optuna.logging.set_verbosity(optuna.logging.WARNING)


def propose(space: Space, trials: Sequence[TrialRecord], sign: int, seed: int) -> Values:
    """The next trial's values. A finite space must have some left, and never repeats any."""
    rng = random.Random(f"{seed} {len(trials)}")
    # With no finished trial, TPE would take the failed ones for the best.
    has_scores = any(trial.values and trial.final_score is not None for trial in trials)
    random_trials = _RANDOM_TRIALS if has_scores else len(trials) + 1
    sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=rng.getrandbits(32))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    distributions = {path: _distribution(dimension) for path, dimension in space.items()}
    study.add_trials(
        _as_result(trial, space, distributions, sign)
        for trial in trials
        if trial.values and trial.state != State.CANCELLED
    )
    tried = {key_of(trial.values) for trial in trials}
    for _ in range(_TRIES_FOR_NEW_VALUES):
        params = study.ask(distributions).params
        values = {
            path: x.choices[params[path]] if x.choices else x.rounded(params[path])
            for path, x in space.items()
        }
        if key_of(values) not in tried:
            return values
    while key_of(values) in tried and size_of(space) < float("inf"):
        values = {path: rng.choice(x.options or ()) for path, x in space.items()}
    return values


def is_hopeless(trial: TrialRecord, trials: Sequence[TrialRecord], sign: int) -> bool:
    """Compares the trial's best evaluation with the finished trials' median at that point."""
    at = trial.progress
    if trial.score is None or at > _LAST_PRUNING:
        return False
    pruner = optuna.pruners.MedianPruner(
        n_startup_trials=0,
        n_warmup_steps=_FIRST_PRUNING,
        n_min_trials=_FINISHED_BEFORE_PRUNING,
    )
    study = optuna.create_study(direction="maximize")
    study.add_trials(
        create_trial(value=sign * other.final_score, intermediate_values={at: sign * best})
        for other in trials
        if other.final_score is not None and (best := other.best_until(at)) is not None
    )
    asked = create_trial(state=TrialState.RUNNING, intermediate_values={at: sign * trial.score})
    return pruner.prune(study, asked)


def _distribution(dimension: Dimension) -> BaseDistribution:
    """Optuna sees a choice as its index, since a choice may be a list or a mapping."""
    if dimension.choices:
        return CategoricalDistribution(range(len(dimension.choices)))
    if dimension.integer:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _as_result(
    trial: TrialRecord, space: Space, distributions: dict[str, BaseDistribution], sign: int
) -> FrozenTrial:
    """Proposals keep away from trials that run, and from those that ended with no score."""
    outcome: dict[str, Any] = {
        "state": TrialState.PRUNED if trial.has_ended else TrialState.RUNNING
    }
    if trial.final_score is not None:
        outcome = {"value": sign * trial.final_score}
    elif trial.state == PRUNED and trial.score is not None:
        outcome["intermediate_values"] = {trial.progress: sign * trial.score}
    params = {
        path: space[path].region(value) if space[path].choices else value
        for path, value in trial.values.items()
    }
    return create_trial(params=params, distributions=distributions, **outcome)
