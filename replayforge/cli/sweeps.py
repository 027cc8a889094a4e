"""The code behind the `sweep` commands."""

import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.api_schema.sweeps import SweepSpec, label
from replayforge.cli import display, spec_folder
from replayforge.cli.connection import (
    apply_requests,
    connect,
    find_spec,
    find_sweep,
    has_controller,
)
from replayforge.cli.summary import heading
from replayforge.cli.training import INTERRUPTED, Interruption, code_folder_for, controller_for
from replayforge.client import AT_REST, Document
from replayforge.service.settings import Settings

_POLL_SECONDS = 1.0
_NOT_ENDED = ("queued", "running", "suspended")


def run(document: Document, as_json: bool, folder: Path = Path()) -> int:
    settings, console = Settings.from_environment(), display.console(stderr=as_json)
    variants = validate(SweepSpec, document).variants(cache(find_spec))
    specs = [variant.specs[0] for variant in variants]
    code_folder = code_folder_for(settings, specs, folder)
    with ExitStack() as stack:
        interruption = Interruption()
        client, work = controller_for(stack, settings, specs)
        sweep = client.submit_sweep(document)
        spec_folder.remember(settings, sweep["experiments"], code_folder)
        console.print(f"Sweep {sweep['id']}")
        shown = None
        while sweep["state"] not in AT_REST and not interruption.is_requested:
            if (states := _state_counts(sweep)) != shown:
                console.print(shown := states)
            work(_POLL_SECONDS)
            sweep = client.get_sweep(sweep["id"])
    _print(sweep, as_json)
    if interruption.is_requested:
        console.print(
            "The sweep continues under `replayforge serve`. `replayforge sweep cancel` ends it."
        )
        return INTERRUPTED
    return int(sweep["state"] != "succeeded")


def submit(document: Document, as_json: bool) -> None:
    with connect(settings := Settings.from_environment()) as client:
        sweep = client.submit_sweep(document)
    if as_json:
        display.print_json(sweep)
    else:
        print(sweep["id"])
    if not has_controller(settings):
        print("No controller is running. Start one with `replayforge serve`.", file=sys.stderr)


def list_sweeps(as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        sweeps = client.sweeps()
    if as_json:
        display.print_json({"items": sweeps, "next_cursor": None})
    else:
        rows = (
            (s["id"], s["name"], display.local_time(s["created_at"]), s.get("owner"))
            for s in sweeps
        )
        display.print_table(["ID", "NAME", "CREATED", "OWNER"], rows)


def status(reference: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        _print(find_sweep(client, reference), as_json)


def cancel(reference: str, as_json: bool) -> None:
    """Cancels a sweep, and returns once its workers are gone."""
    with connect(settings := Settings.from_environment()) as client:
        sweep = client.cancel_sweep(find_sweep(client, reference, must_be_unique=True)["id"])
        apply_requests(settings, sweep["experiments"])
        while (sweep := client.get_sweep(sweep["id"]))["state"] in _NOT_ENDED:
            time.sleep(_POLL_SECONDS)
    _print(sweep, as_json)


def delete(reference: str, as_json: bool) -> None:
    with connect(settings := Settings.from_environment()) as client:
        sweep = find_sweep(client, reference, must_be_unique=True)
        client.delete_sweep(sweep["id"])
    apply_requests(settings, sweep["experiments"])
    if as_json:
        display.print_json({"id": sweep["id"]})
    else:
        print(f"Deleted {sweep['id']}")


def _state_counts(sweep: Document) -> str:
    return ", ".join(f"{count} {state}" for state, count in sweep["states"].items())


def _print(sweep: Document, as_json: bool) -> None:
    if as_json:
        display.print_json(sweep)
        return
    display.console().print(display.headline(sweep | {"message": _state_counts(sweep)}))
    found = dict.fromkeys(key for setting in sweep["summary"] for key in setting.get("info", {}))
    keys = [key for key in found if INFO_PREFIX + key != sweep["metric"]]
    keys = keys[: display.MAX_INFO_COLUMNS]
    rows = (
        (
            label(setting["values"]) or sweep["name"],
            display.number(setting["iqm"]),
            " to ".join(display.number(setting[end]) for end in ("low", "high"))
            if setting["low"] is not None
            else "-",
            *(display.number(setting["info"].get(key)) for key in keys),
            f"{len(setting['scores'])}/{len(setting['experiments'])}",
            setting["failed"] or "",
        )
        for setting in sweep["summary"]
    )
    order = ", lowest first" if sweep.get("direction") == "min" else ""
    scores = [f"{heading(sweep['metric'])} (IQM{order})", "95% INTERVAL"]
    scores += [INFO_PREFIX + key for key in keys]
    display.print_table(["SETTING", *scores, "SEEDS", "FAILED"], rows)
