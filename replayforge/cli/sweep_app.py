"""The `sweep` commands and their options."""

from pathlib import Path
from typing import Annotated

import typer

from replayforge.cli import completion
from replayforge.cli.options import AsJson

app = typer.Typer(no_args_is_help=True, help="Try a grid of settings over seeds, and rank them.")

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="YAML or JSON with base, grid and seeds; or -.")
]
Reference = Annotated[
    str, typer.Argument(metavar="SWEEP", help="An id or a name.", autocompletion=completion.sweeps)
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change it, as in base.agent.gamma=0.9."),
]


@app.command()
def run(file: File, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Train a whole sweep, and print its ranking. Exits with 0 only if every run succeeded."""
    from replayforge.cli import specs, sweeps

    with specs.opened(file, overrides) as document:
        raise typer.Exit(sweeps.run(document, as_json))


@app.command()
def submit(file: File, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Queue a sweep, and print its id."""
    from replayforge.cli import specs, sweeps

    with specs.opened(file, overrides) as document:
        sweeps.submit(document, as_json)


@app.command("list")
def list_sweeps(as_json: AsJson = False) -> None:
    """List sweeps, newest first."""
    from replayforge.cli import sweeps

    sweeps.list_sweeps(as_json)


@app.command()
def status(sweep: Reference, as_json: AsJson = False) -> None:
    """Rank a sweep's settings by the scores so far."""
    from replayforge.cli import sweeps

    sweeps.status(sweep, as_json)


@app.command()
def cancel(sweep: Reference, as_json: AsJson = False) -> None:
    """Stop all of a sweep's experiments for good. What they made is kept."""
    from replayforge.cli import sweeps

    sweeps.cancel(sweep, as_json)


@app.command()
def delete(sweep: Reference, as_json: AsJson = False) -> None:
    """Stop a sweep, and erase it with all its experiments."""
    from replayforge.cli import sweeps

    sweeps.delete(sweep, as_json)
