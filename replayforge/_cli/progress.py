"""Follows an experiment until it comes to rest."""

import time
from collections.abc import Callable
from contextlib import nullcontext

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar

from replayforge._cli import display
from replayforge._client import AT_REST, Client, Document, UnreachableError

POLL_SECONDS = 0.4
_PLAIN_LINE_SECONDS = 5
_PATIENCE_SECONDS = 30  # long enough for a controller to be restarted


def follow(
    client: Client,
    experiment_id: str,
    console: Console,
    pause: Callable[[float], None] = time.sleep,
    is_live: bool = True,
) -> Document:
    """Redraws in place on a terminal, if `is_live`. Otherwise it prints a line now and then."""
    live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    is_live = is_live and console.is_interactive
    events_seen, printed_state, printed_at = 0, None, 0.0
    with live if is_live else nullcontext():
        while True:
            experiment, events = _fetch(client, experiment_id)
            for event in events[events_seen:]:
                if event["level"] == "warning":
                    console.print(display.styled(f"Warning: {event['message']}", "warning"))
            events_seen = len(events)
            state = experiment["state"]
            if state in AT_REST:
                return experiment
            if is_live:
                live.update(_panel(experiment), refresh=True)
            elif state != printed_state or time.monotonic() - printed_at > _PLAIN_LINE_SECONDS:
                printed_state, printed_at = state, time.monotonic()
                parts = f"{state:<8}", display.counters(experiment), experiment["message"]
                console.print(display.printable("  ".join(filter(None, parts))))
            pause(POLL_SECONDS)


def print_outcome(experiment: Document, console: Console) -> None:
    console.print(display.headline(experiment), display.counters(experiment), sep="\n")
    if experiment["progress"]["final_return"] is not None:
        console.print(f"Final return: {display.number(experiment['progress']['final_return'])}")
    if experiment["state"] == "failed" and experiment["workers"]:
        console.print(f"The workers' output: replayforge logs {experiment['id']}")
    if experiment["state"] == "suspended":
        console.print(f"To go on: replayforge resume {experiment['id']}")


def _fetch(client: Client, experiment_id: str) -> tuple[Document, list[Document]]:
    deadline = None  # from the first failure, which may come of this process having been paused
    while True:
        try:
            return client.get(experiment_id), client.events(experiment_id)
        except UnreachableError:
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)


def _panel(experiment: Document) -> Group:
    progress, stop = experiment["progress"], experiment["spec"]["stop"]
    shares = [progress[c] / stop[c] for c in ("env_steps", "updates", "seconds") if stop[c]]
    bar = ProgressBar(total=1 if shares else None, completed=max(shares, default=0), width=60)
    return Group(display.headline(experiment), display.counters(experiment), bar)
