"""The code behind the `sweep` commands."""

import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.parsing.writing import as_yaml
from replayforge.api_schema.sweeps import SweepSpec
from replayforge.cli import display, page, spec_folder
from replayforge.cli.connection import (
    apply_requests,
    connect,
    find_spec,
    find_sweep,
    has_controller,
)
from replayforge.cli.sweep_display import print_sweep, progress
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
        # A search's trials take the folder from their sweep.
        spec_folder.remember(settings, sweep["experiments"] or [sweep["id"]], code_folder)
        console.print(f"Sweep {sweep['id']}")
        page.announce(console, settings, client, f"sweeps/{sweep['id']}")
        shown = None
        while sweep["state"] not in AT_REST and not interruption.is_requested:
            if (states := progress(sweep)) != shown:
                console.print(shown := states)
            work(_POLL_SECONDS)
            sweep = client.get_sweep(sweep["id"])
    print_sweep(sweep, as_json)
    if interruption.is_requested:
        console.print(
            "The sweep continues under `replayforge serve`. `replayforge sweep cancel` ends it."
        )
        return INTERRUPTED
    if sweep.get("best_spec"):
        which = "best spec so far" if _caveat(sweep) else "winning spec"
        console.print(f"`replayforge sweep best {sweep['id']}` prints the {which}.")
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
            (
                s["id"],
                s["name"],
                s.get("state"),
                display.number(s.get("best")),
                display.local_time(s["created_at"]),
                s.get("owner"),
            )
            for s in sweeps
        )
        display.print_table(["ID", "NAME", "STATE", "BEST", "CREATED", "OWNER"], rows)


def status(reference: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        print_sweep(find_sweep(client, reference), as_json)


def best(reference: str, as_json: bool) -> None:
    with connect(Settings.from_environment()) as client:
        sweep = find_sweep(client, reference)
    if not (spec := sweep.get("best_spec")):
        raise ValueError(f"no run of the sweep has a final score; it is {sweep['state']}")
    if caveat := _caveat(sweep):
        print(display.printable(caveat), file=sys.stderr)
    if as_json:
        display.print_json(spec)
    else:
        sys.stdout.buffer.write(as_yaml(spec).encode())  # as UTF-8, whatever the locale


def _caveat(sweep: Document) -> str | None:
    """Why the best spec is not the winner of a whole comparison."""
    if sweep["state"] == "succeeded":
        return None
    has_ranking = any(setting["scores"] for setting in sweep["summary"])
    what = "the best so far" if has_ranking else "the best trial, with no score on fresh seeds"
    why = (sweep.get("search") or {}).get("message", "")
    return f"The sweep's state is {sweep['state']}, so this is {what}. {why}".rstrip()


def cancel(reference: str, as_json: bool) -> None:
    """Cancels a sweep, and returns once its workers are gone."""
    with connect(settings := Settings.from_environment()) as client:
        sweep = client.cancel_sweep(find_sweep(client, reference, must_be_unique=True)["id"])
        apply_requests(settings, sweep["experiments"])
        while (sweep := client.get_sweep(sweep["id"]))["state"] in _NOT_ENDED:
            time.sleep(_POLL_SECONDS)
    print_sweep(sweep, as_json)


def delete(reference: str, as_json: bool) -> None:
    with connect(settings := Settings.from_environment()) as client:
        sweep = find_sweep(client, reference, must_be_unique=True)
        client.delete_sweep(sweep["id"])
    apply_requests(settings, sweep["experiments"])
    if as_json:
        display.print_json({"id": sweep["id"]})
    else:
        print(f"Deleted {sweep['id']}")
