"""`curves` and `plot`: save the learning curves of experiments and sweeps as files."""

import json
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Literal

from replayforge.analysis.curve_files import EVENT_FILE, Curves, as_csv, as_events
from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.api_schema.status import CurvePoint, Experiment
from replayforge.cli import display
from replayforge.cli.connection import NotFound, connect, find_sweep, matches
from replayforge.cli.sweep_display import best_trials, setting_name
from replayforge.client import Client, Document
from replayforge.protocol.messages import Estimate
from replayforge.service.settings import Settings
from replayforge.system.file_names import require_format

Kind = Literal["training", "evaluation"]
Groups = list[tuple[str, list[Document]]]  # each label, with runs that differ only in their seed
_SEED_DEPENDENT = frozenset({"v_min", "v_max"})  # estimated from seeded random steps
_MAX_LINES = 10  # Matplotlib's default cycle has ten colours


def save(references: Sequence[str], output: Path, tensorboard: bool, as_json: bool) -> None:
    output = output.expanduser()
    if not tensorboard:
        require_format(output, "curves are saved as CSV", ".csv", ".txt")
    elif not output.is_dir():
        require_format(output, "--tensorboard saves curves as a folder")
    with connect(Settings.from_environment()) as client:
        runs = [_fetch(client, run) for _, group in _groups(client, references) for run in group]
    if tensorboard:
        for run in runs:
            name = "".join(c if c.isalnum() or c in ".=-" else "_" for c in run.experiment.name)
            folder = output / f"{name[:48]}-{run.experiment.id}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / EVENT_FILE).write_bytes(as_events(run))
    else:
        output.write_bytes(as_csv(runs))
    display.print_path(output, as_json)


def plot(
    references: Sequence[str], output: Path, curve: str | None, clock: str | None, as_json: bool
) -> None:
    from replayforge.analysis import figure

    output = output.expanduser()
    if output.suffix.lower() not in (".png", ".svg"):
        raise ValueError(f"--output should end in .png or .svg, not {output.name!r}")
    with connect(Settings.from_environment()) as client:
        groups = _groups(client, references)
        are_estimated = all(display.is_estimated(run) for _, runs in groups for run in runs)
        curve = curve or ("estimated_return" if are_estimated else "eval_return")
        kind = _kind_of(curve)
        lines = [
            (name, [_fetch(client, run, kind) for run in runs])
            for name, runs in groups[:_MAX_LINES]
        ]
    if len(groups) > _MAX_LINES:
        display.console(stderr=True).print(
            f"Showing the first {_MAX_LINES} of {len(groups)} lines."
        )
    figure.draw(lines, curve, clock, output)
    display.print_path(output, as_json)


def _kind_of(curve: str) -> Kind | None:
    """A plug-in's training curve may begin with `info_` too, so those are sought in both kinds."""
    if curve.startswith("eval_") or curve in ("estimated_return", *Estimate.model_fields):
        return "evaluation"
    return None if curve.startswith(INFO_PREFIX) else "training"


def _groups(client: Client, references: Sequence[str]) -> Groups:
    """A name selects every experiment with that name. A sweep's groups come best first."""
    sweep_groups: Groups = []
    found: dict[str, Document] = {}
    for reference in dict.fromkeys(references):
        runs = matches(client.get, client.experiments, reference)
        found |= {run["id"]: run for run in runs}
        try:
            sweep_groups += _sweep_groups(
                client, reference, is_alone=len(references) == 1 and not runs
            )
        except NotFound:
            if not runs:
                raise NotFound("experiment or sweep", reference) from None
    groups = differing_in_seeds(list(found.values()))
    names = [runs[0]["name"] for runs in groups]
    return sweep_groups + [
        (name if names.count(name) == 1 else f"{name} ({runs[0]['id']})", runs)
        for name, runs in zip(names, groups, strict=True)
    ]


def differing_in_seeds(
    runs: list[Document], ignored: Set[str] = _SEED_DEPENDENT
) -> list[list[Document]]:
    """Groups the runs whose specs are equal apart from the seed, the name and `ignored` keys.

    If a seed repeats in a group, the ignored keys were set by hand, so they split the group too.
    """
    alike: dict[str, list[Document]] = {}
    for run in runs:
        spec = json.loads(
            json.dumps(run["spec"] | {"seed": None, "name": None}),
            object_hook=lambda part: {key: part[key] for key in part if key not in ignored},
        )
        alike.setdefault(json.dumps(spec), []).append(run)
    groups = []
    for group in alike.values():
        repeats = len({run["spec"]["seed"] for run in group}) < len(group)
        groups += differing_in_seeds(group, set()) if repeats and ignored else [group]
    return groups


def _sweep_groups(client: Client, reference: str, is_alone: bool) -> Groups:
    """A search's finalists come first, and then its trials, one to a group."""
    sweep = find_sweep(client, reference)
    groups = [(setting_name(sweep, x["values"]), x["experiments"]) for x in sweep["summary"]]
    groups += [
        (f"trial {x['number']}: {setting_name(sweep, x['values'])}", [x["experiment"]])
        for x in (best_trials(sweep) if sweep.get("search") else ())
        if x["experiment"]
    ]
    prefix = "" if is_alone else f"{sweep['name']} "
    return [
        (name if name == sweep["name"] else prefix + name, list(map(client.get, ids)))
        for name, ids in groups
    ]


def _fetch(client: Client, run: Document, kind: Kind | None = None) -> Curves:
    points = [CurvePoint(**point) for point in client.metrics(run["id"], kind=kind)]
    return Curves(Experiment.model_validate(run), points)
