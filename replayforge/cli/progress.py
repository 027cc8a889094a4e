"""Shows an experiment's progress until it ends or is suspended."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import timedelta
from itertools import pairwise
from statistics import fmean
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.sections.evaluation import INFO_PREFIX
from replayforge.cli import display
from replayforge.client import AT_REST, Client, Document, UnreachableError

POLL_SECONDS = 0.4
_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 40
_PLAIN_LINE_SECONDS = 5
_IN_SUMMARY = (Reason.DID_NOT_LEARN, Reason.POLICY_COLLAPSED)
_RECONNECT_SECONDS = 30  # long enough for a controller to be restarted


def follow(
    client: Client,
    experiment_id: str,
    console: Console,
    pause: Callable[[float], None] = time.sleep,
    is_live: bool = True,
) -> Document:
    """Redraws a panel on a terminal if `is_live`, and otherwise prints a line every 5 seconds."""
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    is_live = is_live and console.is_interactive
    events_seen, printed_state, printed_at = 0, None, 0.0
    scores: list[dict[str, float]] = []
    scored_return, scores_at = None, 0.0
    with live if is_live else nullcontext():
        while True:
            experiment = _with_retries(client.get, experiment_id)
            events = _with_retries(client.events, experiment_id)
            for event in events[events_seen:]:
                if event["level"] == "warning" and event["reason"] not in _IN_SUMMARY:
                    console.print(display.styled(f"Warning: {event['message']}", "warning"))
                elif event["reason"] == Reason.AGENT_CHOSEN:
                    console.print(display.styled(event["message"]))
            events_seen = len(events)
            state = experiment["state"]
            if state in AT_REST:
                return experiment
            if is_live:
                latest = experiment["progress"]["eval_return"]
                if latest != scored_return or time.monotonic() - scores_at > _PLAIN_LINE_SECONDS:
                    points = _with_retries(client.metrics, experiment_id, kind="evaluation")
                    scores = [point["values"] for point in points]
                    scored_return, scores_at = latest, time.monotonic()
                live.update(_panel(experiment, scores), refresh=True)
            elif state != printed_state or time.monotonic() - printed_at > _PLAIN_LINE_SECONDS:
                printed_state, printed_at = state, time.monotonic()
                parts = (
                    f"{state:<8}",
                    display.counters(experiment),
                    time_left(experiment),
                    experiment["message"],
                )
                console.print(display.printable("  ".join(filter(None, parts))))
            pause(POLL_SECONDS)


def print_outcome(experiment: Document, console: Console) -> None:
    console.print(display.headline(experiment), display.counters(experiment), sep="\n")
    display.print_summary(experiment, console)
    if experiment["state"] == "failed" and experiment["workers"]:
        console.print(f"The workers' output: replayforge logs {experiment['id']}")
    if experiment["state"] == "suspended":
        console.print(f"To continue: replayforge resume {experiment['id']}")


def time_left(experiment: Document) -> str:
    """The time left at the average pace so far, or an empty string before training starts."""
    progress, stop = experiment["progress"], experiment["spec"]["stop"]
    done = _fraction_done(experiment)
    if experiment["state"] != "running" or not (done and progress["updates"]):
        return ""
    seconds = round(progress["seconds"] * max(0, 1 - done) / done)
    days, rest = divmod(seconds, 24 * 3600)
    text = f"{days} d " * bool(days) + str(timedelta(seconds=rest))
    return f"{'about' if stop['mean_return'] is None else 'at most'} {text} left"


def sparkline(values: Sequence[float], width: int) -> str:
    """Draws values as bars. With more values than `width`, each bar averages its neighbours."""
    count = min(width, len(values))
    edges = [len(values) * index // count for index in range(count + 1)] if count else []
    means = [fmean(values[start:end]) for start, end in pairwise(edges)]
    low, high = min(means, default=0), max(means, default=0)
    return "".join(_BARS[round((len(_BARS) - 1) * (x - low) / (high - low or 1))] for x in means)


def _with_retries(request: Callable[..., Any], experiment_id: str, **options: Any) -> Any:
    # The deadline starts at the first failure, since this process may have been paused until then.
    deadline = None
    while True:
        try:
            return request(experiment_id, **options)
        except UnreachableError:
            deadline = deadline or time.monotonic() + _RECONNECT_SECONDS
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)


def _fraction_done(experiment: Document) -> float | None:
    """Progress towards the nearest stop limit, or None if only `stop.mean_return` is set."""
    progress, stop = experiment["progress"], experiment["spec"]["stop"]
    clocks = ("env_steps", "updates", "seconds")
    return max((progress[clock] / stop[clock] for clock in clocks if stop[clock]), default=None)


def _panel(experiment: Document, scores: Sequence[dict[str, float]]) -> Group:
    done = _fraction_done(experiment)
    bar = ProgressBar(total=None if done is None else 1, completed=done or 0, width=_WIDTH)
    rows = Table.grid(padding=(0, 2))
    rows.add_row("progress", bar, time_left(experiment))
    if used := display.device(experiment):
        rows.add_row("device", display.styled(used))
    metric = experiment["spec"]["evaluation"]["metric"]
    for curve in ["eval_return", "estimated_return", *[metric] * metric.startswith(INFO_PREFIX)]:
        if values := [score[curve] for score in scores if curve in score]:
            span = f"{display.number(min(values))} to {display.number(max(values))}"
            label = display.styled(curve.removeprefix("eval_"))
            rows.add_row(label, sparkline(values, _WIDTH), span)
    waits = {w["role"]: w["waiting_for"] for w in experiment["workers"] if w["waiting_for"]}
    waits.pop("evaluator", None)  # the evaluator is nearly always waiting
    waiting = "; ".join(f"the {role} waits for {what}" for role, what in waits.items())
    return Group(display.headline(experiment), display.counters(experiment), rows, waiting)
