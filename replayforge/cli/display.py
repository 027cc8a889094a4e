"""How experiments look in a terminal. Text from users and workers is never read as markup."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.api_schema.tokens import ADMIN
from replayforge.cli import summary as summary_table

Document = dict[str, Any]
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STYLES = {
    "succeeded": "green",
    "failed": "red",
    "error": "red",
    "suspended": "yellow",
    "warning": "yellow",
}
_LATEST_EVENTS = 8
MAX_INFO_COLUMNS = 4  # in a table of many runs


def console(stderr: bool = False) -> Console:
    result = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not result.is_terminal:
        result.width = 1000  # do not wrap tables that go to a pipe
    return result


def printable(text: str) -> str:
    """Escapes control characters, which would let a worker's output drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def styled(text: str, kind: str | None = None) -> Text:
    return Text(printable(text), style=_STYLES.get(kind or text, ""))


def print_json(document: Any, file: TextIO | None = None) -> None:
    print(json.dumps(document, indent=2), file=file, flush=True)


def print_path(path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"path": str(path.resolve())})
    else:
        print(path)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3g}"


def headline(experiment: Document) -> Text:
    message = f": {experiment['message']}" if experiment["message"] else ""
    label = f"{experiment['name']} ({experiment['id']}) "
    return Text.assemble(label, styled(experiment["state"]), printable(message))


def counters(experiment: Document) -> str:
    progress, spec = experiment["progress"], experiment["spec"]

    def counted(clock: str, unit: str) -> str:
        limit = spec["stop"].get(clock)
        return f"{progress[clock]:,.0f}{f'/{limit:,.0f}' if limit else ''} {unit}"

    parts = [counted("updates", "updates")]
    if not spec["data"]["offline"]:  # an offline run collects no steps
        parts = [counted("env_steps", "steps"), *parts, counted("episodes", "episodes")]
    parts.append(counted("seconds", "s"))
    if progress["eval_return"] is not None:
        latest, best = number(progress["eval_return"]), number(progress["best_eval_return"])
        parts.append(f"{'estimated ' * is_estimated(experiment)}return {latest} (best {best})")
        if key := _metric_key(experiment):
            latest, best = (number(progress[x].get(key)) for x in ("eval_info", "best_eval_info"))
            parts.append(f"{INFO_PREFIX}{key} {latest} (best {best})")
    return "  ".join(parts)


def is_estimated(experiment: Document) -> bool:
    """Whether the run has no environment, so that its returns are estimates."""
    return not any(map(experiment["spec"]["env"].get, ("id", "import", "external")))


def device(experiment: Document) -> str:
    """Names the learner's device, or returns an empty string before the learner starts."""
    if not (used := experiment.get("device")):
        return ""
    count = f"{used['count']} x " if used["count"] > 1 else ""
    name = f" ({used['name']})" if used["name"] else ""
    return printable(f"{count}{used['kind'].upper()}{name}")


def print_list(experiments: Sequence[Document]) -> None:
    infos = [experiment["progress"].get("best_eval_info", {}) for experiment in experiments]
    found = [*filter(None, map(_metric_key, experiments)), *(key for info in infos for key in info)]
    keys = list(dict.fromkeys(found))[:MAX_INFO_COLUMNS]
    rows = (
        (
            experiment["id"],
            experiment["name"],
            experiment["state"],
            f"{experiment['progress']['env_steps']:,}",
            f"{experiment['progress']['updates']:,}",
            number(experiment["progress"]["best_eval_return"]),
            *(number(info.get(key)) for key in keys),
            (experiment.get("summary") or {}).get("verdict", "").replace("_", " "),
            local_time(experiment["created_at"]),
            experiment.get("owner"),
        )
        for experiment, info in zip(experiments, infos, strict=True)
    )
    scores = ["BEST", *(INFO_PREFIX + key for key in keys), "VERDICT"]
    print_table(["ID", "NAME", "STATE", "STEPS", "UPDATES", *scores, "CREATED", "OWNER"], rows)


def print_summary(experiment: Document, to: Console) -> None:
    """A run that ended under an earlier release has a final return, but no summary."""
    if (final_return := experiment["progress"]["final_return"]) is None:
        return
    count = experiment["spec"]["evaluation"]["episodes"]
    episodes = "1 fresh episode" if count == 1 else f"{count} fresh episodes"
    if is_estimated(experiment):
        to.print(f"Estimated return: {number(final_return)} (the best policy, on held-out logs)")
    else:
        to.print(f"Final return: {number(final_return)} (the best policy, on {episodes})")
    if summary := experiment.get("summary"):
        print_table(*summary_table.table(summary, bool(experiment["spec"]["data"]["offline"])), to)
        if summary["cause"] or summary["verdict"] == "left_the_data":
            to.print(styled(f"Warning: {summary['message']}", "warning"))
        elif summary["verdict"] != "learned":
            to.print(printable(summary["message"]))


def print_status(experiment: Document, events: Sequence[Document]) -> None:
    console().print(headline(experiment), counters(experiment), sep="\n")
    if (owner := experiment.get("owner", ADMIN)) != ADMIN:
        print(f"Owner: {printable(owner)}")
    if used := device(experiment):
        why = experiment["device"]["message"]
        print(f"Device: {used}. {printable(why)}" if why else f"Device: {used}")
    print_summary(experiment, console())
    if experiment["workers"]:
        print()
        workers = (
            (
                f"{w['role']}-{w['index']}",
                w["state"],
                w["restarts"],
                w["pod"] or w["pid"],
                w["waiting_for"],
            )
            for w in experiment["workers"]
        )
        print_table(["WORKER", "STATE", "RESTARTS", "PID OR POD", "WAITS FOR"], workers)
    if events:
        print()
        latest = events[-_LATEST_EVENTS:]
        rows = ((local_time(e["time"]), e["level"], e["message"]) for e in latest)
        print_table(["TIME", "LEVEL", "EVENT"], rows)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[Any]], to: Console | None = None
) -> None:
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), no_wrap=index == 0, overflow="fold")
    for row in rows:
        table.add_row(*(styled(_cell_text(cell)) for cell in row))
    (to or console()).print(table, soft_wrap=False)


def local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"


def _cell_text(cell: Any) -> str:
    if cell is None:
        return ""
    return number(cell) if isinstance(cell, float) else str(cell)


def _metric_key(experiment: Document) -> str | None:
    """The key of `info` that is the run's metric, if one is."""
    metric: str = experiment["spec"]["evaluation"]["metric"]
    return metric.removeprefix(INFO_PREFIX) if metric.startswith(INFO_PREFIX) else None
