"""`evaluate`: scores a policy beside random play and a baseline, on the same episodes."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from replayforge.analysis.paired import Values, gains
from replayforge.analysis.statistics import mean_interval
from replayforge.api_schema.sections.evaluation import INFO_PREFIX, EvaluationSpec
from replayforge.cli import conditions, display, spec_folder
from replayforge.cli.baseline import Baseline
from replayforge.cli.opened_policy import episode_seeds, open_policy
from replayforge.cli.user_code import running_user_code
from replayforge.client import Document, PolicyChoice
from replayforge.system.code_folder import working_in
from replayforge.workers.envs.build import make_env
from replayforge.workers.envs.differences import describe_numbering, fitted_to, require_same_spaces
from replayforge.workers.evaluator.behaviours import Behaviour, at_random
from replayforge.workers.evaluator.episodes import Outcome
from replayforge.workers.evaluator.player import Player
from replayforge.workers.runtime.errors import EnvironmentFault

_NAMES = {"policy": "the policy", "baseline": "the baseline", "random": "random play"}
_Z = 1.959964


def evaluate(
    reference: str,
    overrides: Sequence[str],
    baseline_path: str | None,
    episodes: int,
    seed: int,
    checkpoint: PolicyChoice,
    as_json: bool,
) -> None:
    code, overrides = conditions.split_code(overrides)
    player, experiment_id, folder = open_policy(reference, checkpoint, code, overrides)
    trained, here, seeds = player.spec, Path.cwd(), episode_seeds(seed, episodes)
    player.spec = spec = conditions.with_overrides(trained, overrides)
    given = spec.imported_modules().items() - trained.imported_modules().items()
    modules = [module for _, module in given] + [(baseline_path or "").partition(":")[0]]
    with running_user_code(folder):
        with working_in(spec_folder.needed(here, filter(None, modules))):
            baseline = None if baseline_path is None else Baseline(baseline_path)
        if baseline and folder and experiment_id and trained.code and not code:
            baseline.require_current(folder, here)
        with make_env(spec.env) as env:
            if trained.env.source:
                require_same_spaces(env, player.environment, spec.env.ignore_observations)
            else:
                player.environment = fitted_to(env, player.environment)
            behaviours = {"policy": player.behaviour()}
            if limit := conditions.episode_limit(trained, player.environment, overrides, env):
                player.spec = spec = spec.replace_at("evaluation.max_episode_steps", limit)
            if baseline:
                behaviours = {
                    "baseline": baseline.behaviour(env.action_space, player.environment.actions)
                } | behaviours
        behaviours["random"] = at_random(player.environment.actions)
        # The baseline goes first, so that a mistake in it shows at once.
        outcomes = {name: _play(player, name, x, seeds) for name, x in behaviours.items()}
    report = {
        "experiment": experiment_id,
        "checkpoint": experiment_id and checkpoint,
        "baseline": baseline_path,
        "env": spec.env.model_dump(mode="json"),
        "max_episode_steps": spec.evaluation.max_episode_steps,
        "episodes": episodes,
        "seeds": seeds,
    } | compare(outcomes, spec.evaluation)
    warnings = [
        *filter(None, [describe_numbering(player.environment)]),
        *_warnings(outcomes, spec.evaluation.info),
        *(baseline.warnings() if baseline else ()),
    ]
    for warning in warnings:
        print(display.printable(f"Warning: {warning}"), file=sys.stderr)
    if as_json:
        display.print_json(report)
    else:
        _print(reference, report)


def compare(outcomes: Mapping[str, Sequence[Outcome]], evaluation: EvaluationSpec) -> Document:
    """Each player's `scores`, and the `differences` of the policy from each other player."""
    every = [outcome for played in outcomes.values() for outcome in played]
    has_success = evaluation.metric == "success" or any(x.success is not None for x in every)
    measures = ["return", *["success"] * has_success, *(INFO_PREFIX + x for x in evaluation.info)]
    values = {
        name: {measure: [x.measure(measure) for x in outcomes[name]] for measure in measures}
        | {"length": [x.length for x in outcomes[name]]}
        for name in _NAMES
        if name in outcomes
    }
    return {
        "metric": evaluation.metric,
        "direction": evaluation.direction,
        "scores": {
            name: {k: _estimate(x, is_rate=k == "success") | {"values": x} for k, x in own.items()}
            for name, own in values.items()
        },
        "differences": {
            name: {k: _estimate(gains(values["policy"][k], x, 1)) for k, x in own.items()}
            for name, own in values.items()
            if name != "policy"
        },
    }


def _play(player: Player, name: str, behaviour: Behaviour, seeds: Sequence[int]) -> list[Outcome]:
    """In an environment of its own, so that no player finds what another left there."""
    with closing(make_env(player.spec.env)) as env:
        runner = player.runner(env)
        try:
            return [runner.play(behaviour, seed) for seed in seeds]
        except EnvironmentFault as error:
            raise ValueError(f"with {_NAMES[name]}, {error}") from error


def _estimate(values: Values, is_rate: bool = False) -> Document:
    """The mean with its 95% interval, which one episode cannot give."""
    known = [value for value in values if value is not None]
    mean = float(np.mean(known)) if known else None
    low = high = None
    if mean is not None and len(known) > 1:
        low, high = _wilson_interval(mean, len(known)) if is_rate else mean_interval(known)
    return {"mean": mean, "low": low, "high": high}


def _wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """Unlike Student's interval, it has a width when all episodes succeed, or none."""
    shift = _Z**2 / count
    margin = math.sqrt(shift * rate * (1 - rate) + shift**2 / 4)
    low, high = ((rate + shift / 2 + x) / (1 + shift) for x in (-margin, margin))
    return max(0.0, low), min(1.0, high)


def _warnings(outcomes: Mapping[str, Sequence[Outcome]], keys: Iterable[str]) -> Iterator[str]:
    """What is amiss with the episodes, and with the numbers from `info`."""
    every = [outcome for played in outcomes.values() for outcome in played]
    if cut := [outcome for outcome in every if outcome.is_cut]:
        yield (
            f"{len(cut)} of {len(every)} episodes were cut short at {cut[0].length:,} steps. To "
            "play them out, raise evaluation.max_episode_steps with --set."
        )
    for key in keys:
        if any(key in outcome.unreadable for outcome in every):
            yield f"info[{key!r}] was not always a finite number; those steps are left out."
        if missing := sum(key not in outcome.info for outcome in every):
            yield f"{missing} of {len(every)} episodes gave no info[{key!r}], and do not count."
        elif not any(outcome.info[key] for outcome in every):
            yield f"info[{key!r}] was 0 or absent in every episode; is that its name?"


def _print(reference: str, report: Document) -> None:
    which = f"{report['checkpoint']} policy of" if report["checkpoint"] else "policy in"
    print(display.printable(f"The {which} {reference}, over {report['episodes']} episode(s)\n"))
    rows = []
    for measure in report["scores"]["policy"]:
        for name, scores in report["scores"].items():
            difference = report["differences"].get(name)
            gain = _cells(difference[measure]) if difference else ()
            rows.append(
                (measure if name == "policy" else "", name, *_cells(scores[measure]), *gain)
            )
    headings = ["MEASURE", "PLAYER", "MEAN", "95% INTERVAL", "POLICY MINUS THIS", "95% INTERVAL"]
    display.print_table(headings, rows)
    print()
    for name, difference in report["differences"].items():
        verdict = _verdict(difference[report["metric"]], report["direction"])
        print(display.printable(f"By {report['metric']}, the policy {verdict} {_NAMES[name]}."))


def _cells(estimate: Document) -> tuple[str, str]:
    mean, low, high = (display.number(estimate[key]) for key in ("mean", "low", "high"))
    return mean, "-" if estimate["low"] is None else f"{low} to {high}"


def _verdict(difference: Document, direction: str) -> str:
    if difference["low"] is None or difference["low"] <= 0 <= difference["high"]:
        return "cannot be told from"
    return "is better than" if (difference["low"] > 0) == (direction == "max") else "is worse than"
