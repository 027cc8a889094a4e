"""Shows a sweep's progress, its ranking, and a search's best trials."""

from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.api_schema.variants import label
from replayforge.cli import display
from replayforge.cli.summary import heading
from replayforge.client import Document

_MAX_TRIALS = 10


def progress(sweep: Document) -> str:
    counts = ", ".join(f"{count} {state}" for state, count in sweep["states"].items())
    if not (search := sweep.get("search")):
        return counts
    return display.printable(search["message"]) + f" ({counts})" * bool(counts)


def setting_name(sweep: Document, values: Document) -> str:
    return label(values) or ("base" if sweep.get("search") else sweep["name"])


def best_trials(sweep: Document) -> list[Document]:
    """Those that succeeded come first, since only they have a final score."""
    sign = -1 if sweep["direction"] == "max" else 1
    return sorted(
        sweep["search"]["trials"],
        key=lambda x: (x["score"] is None, x["state"] != "succeeded", sign * (x["score"] or 0)),
    )


def print_sweep(sweep: Document, as_json: bool) -> None:
    if as_json:
        display.print_json(sweep)
        return
    console = display.console()
    console.print(display.headline(sweep | {"message": progress(sweep)}))
    if sweep.get("search") and sweep["search"]["trials"]:
        _print_trials(sweep)
        if sweep["summary"]:
            console.print("\nThe finalists, on fresh seeds:")
    if sweep["summary"]:
        _print_ranking(sweep)


def _print_trials(sweep: Document) -> None:
    trials = best_trials(sweep)
    rows = (
        (
            str(trial["number"]),
            setting_name(sweep, trial["values"]),
            display.number(trial["score"]),
            trial["state"],
            trial["experiment"] or "-",
        )
        for trial in trials[:_MAX_TRIALS]
    )
    display.print_table(["TRIAL", "SETTING", heading(sweep["metric"]), "STATE", "ID"], rows)
    if len(trials) > _MAX_TRIALS:
        display.console().print(f"and {len(trials) - _MAX_TRIALS} more, which --json lists")


def _print_ranking(sweep: Document) -> None:
    found = dict.fromkeys(key for setting in sweep["summary"] for key in setting.get("info", {}))
    keys = [key for key in found if INFO_PREFIX + key != sweep["metric"]]
    keys = keys[: display.MAX_INFO_COLUMNS]
    rows = (
        (
            setting_name(sweep, setting["values"]),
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
