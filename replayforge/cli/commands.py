"""The commands that submit, inspect and manage experiments through the HTTP API."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.resumption import Resumption
from replayforge.cli import display, progress
from replayforge.cli.connection import (
    apply_requests,
    connect,
    find,
    is_supervised,
)
from replayforge.cli.specs import apply_overrides
from replayforge.client import AT_REST, Client, Document, PolicyChoice, PolicyFormat
from replayforge.service.settings import Settings


def submit(spec: Document, as_json: bool) -> None:
    settings = Settings.from_environment()
    with connect(settings) as client:
        experiment = client.submit(spec)
    if as_json:
        display.print_json(experiment)
    else:
        print(experiment["id"])
    _warn_if_no_controller(settings, experiment)


def list_experiments(states: Sequence[str] | None, name: str | None, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        experiments = client.experiments(state=states, name=name)
    if as_json:
        display.print_json({"items": experiments, "next_cursor": None})
    else:
        display.print_list(experiments)


def status(reference: str, as_json: bool) -> None:
    settings = Settings.from_environment()
    with connect(settings) as client:
        experiment = find(client, reference)
        if as_json:
            display.print_json(experiment)
        else:
            display.print_status(experiment, client.events(experiment["id"]))
    _warn_if_no_controller(settings, experiment)


def watch(reference: str, as_json: bool) -> int:
    settings, console = Settings.from_environment(), display.console(stderr=as_json)
    with connect(settings) as client:
        experiment = find(client, reference)
        _warn_if_no_controller(settings, experiment)
        experiment = progress.follow(client, experiment["id"], console, time.sleep)
    progress.print_outcome(experiment, console)
    if as_json:
        display.print_json(experiment)
    return int(experiment["state"] != "succeeded")


def logs(reference: str, worker: str | None, follow: bool, as_json: bool) -> None:
    settings = Settings.from_environment()
    with connect(settings) as client:
        experiment = find(client, reference)
        if follow:
            _warn_if_no_controller(settings, experiment)
        for line in client.logs(experiment["id"], worker=worker, follow=follow):
            if as_json:
                name, _, text = line.partition(" | ")
                line = json.dumps({"worker": name, "line": text})
            print(display.printable(line), flush=follow)


def halt(reference: str, action: Literal["suspend", "cancel"], as_json: bool) -> None:
    """Suspends or cancels an experiment, and returns once its workers are gone."""
    settings = Settings.from_environment()
    with connect(settings) as client:
        experiment_id = find(client, reference, must_be_unique=True)["id"]
        (client.suspend if action == "suspend" else client.cancel)(experiment_id)
        apply_requests(settings, [experiment_id])
        experiment = client.wait(experiment_id)
        # `wait` returns at once for a suspended experiment, maybe before the cancel is applied.
        while action == "cancel" and experiment["state"] == "suspended":
            time.sleep(progress.POLL_SECONDS)
            experiment = client.wait(experiment_id)
    _print_experiment(experiment, as_json)


def request_resume(client: Client, experiment: Document, overrides: Sequence[str]) -> Document:
    changes = apply_overrides({"stop": experiment["spec"]["stop"]}, overrides)
    validate(Resumption, changes)
    resumed = client.resume(experiment["id"], **changes)
    if resumed["state"] == "succeeded":
        raise ValueError(
            "the experiment has met its limit; give a new one, as in --set stop.env_steps=200000"
        )
    return resumed


def resume(reference: str, overrides: Sequence[str], as_json: bool) -> None:
    settings = Settings.from_environment()
    with connect(settings) as client:
        experiment = request_resume(client, find(client, reference, must_be_unique=True), overrides)
    _print_experiment(experiment, as_json)
    _warn_if_no_controller(settings, experiment)


def scale(reference: str, actors: int, as_json: bool) -> None:
    settings = Settings.from_environment()
    with connect(settings) as client:
        experiment = client.scale(find(client, reference, must_be_unique=True)["id"], actors=actors)
    if as_json:
        display.print_json(experiment)
    else:
        print(f"Scaling {experiment['id']} to {actors} actor(s)")
    _warn_if_no_controller(settings, experiment)


def delete(reference: str, as_json: bool) -> None:
    settings = Settings.from_environment()
    with connect(settings) as client:
        experiment_id = find(client, reference, must_be_unique=True)["id"]
        client.delete(experiment_id)
    apply_requests(settings, [experiment_id])
    if as_json:
        display.print_json({"id": experiment_id})
    else:
        print(f"Deleted {experiment_id}")


def export(
    reference: str,
    output: Path,
    checkpoint: PolicyChoice,
    as_json: bool,
    format: PolicyFormat = "zip",
) -> None:
    if format == "zip" and output.suffix.lower() == ".onnx" and not output.expanduser().is_dir():
        raise ValueError("by default a policy is saved as a zip, not as .onnx; add --format onnx")
    with connect(Settings.from_environment()) as client:
        experiment_id = find(client, reference)["id"]
        if output.expanduser().is_dir():
            output /= f"{experiment_id}-{checkpoint}.{format}"
        path = client.export(experiment_id, output, checkpoint=checkpoint, format=format)
    if as_json:
        display.print_json({"id": experiment_id, "path": str(path.resolve())})
    else:
        print(path)


def _print_experiment(experiment: Document, as_json: bool) -> None:
    if as_json:
        display.print_json(experiment)
    else:
        display.console().print(display.headline(experiment))


def _warn_if_no_controller(settings: Settings, experiment: Document) -> None:
    if experiment["state"] in AT_REST or is_supervised(settings, experiment["id"]):
        return
    advice = "Start one with `replayforge serve` to train the experiment."
    if experiment["state"] != "queued":
        advice = "This state may be stale until `replayforge serve` takes the run over."
    print(f"No controller is running. {advice}", file=sys.stderr)
