"""The `sweep` commands and their options."""

from pathlib import Path
from typing import Annotated

import typer

from replayforge.cli import completion
from replayforge.cli.options import AsJson

app = typer.Typer(no_args_is_help=True, help="Tune hyperparameters with a search or a grid.")

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="A sweep file in YAML or JSON, or - for standard input.",
    ),
]
Reference = Annotated[
    str,
    typer.Argument(
        metavar="SWEEP", help="The sweep's id or name.", autocompletion=completion.sweeps
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="PATH=VALUE",
        help="Override a setting, as in base.agent.gamma=0.9. Repeatable.",
    ),
]


@app.command()
def run(file: File, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Train a whole sweep, and print its ranking.

    The exit code is 0 only if a search has ranked its finalists, or all of a grid succeeded.
    """
    from replayforge.cli import code_upload, spec_folder, specs, sweeps

    with specs.opened(file, overrides) as document:
        folder = spec_folder.of_file(file)
        raise typer.Exit(sweeps.run(code_upload.with_code_ids(document, folder), as_json, folder))


@app.command()
def submit(file: File, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Queue a sweep for `serve` to train, and print its id."""
    from replayforge.cli import code_upload, spec_folder, specs, sweeps

    with specs.opened(file, overrides) as document:
        sweeps.submit(code_upload.with_code_ids(document, spec_folder.of_file(file)), as_json)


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
def best(sweep: Reference, as_json: AsJson = False) -> None:
    """Print the winning spec as YAML, for `run` or `submit`."""
    from replayforge.cli import sweeps

    sweeps.best(sweep, as_json)


@app.command()
def cancel(sweep: Reference, as_json: AsJson = False) -> None:
    """Stop a sweep for good, keeping its policies and logs."""
    from replayforge.cli import sweeps

    sweeps.cancel(sweep, as_json)


@app.command()
def delete(sweep: Reference, as_json: AsJson = False) -> None:
    """Stop a sweep, and erase it with all its experiments."""
    from replayforge.cli import sweeps

    sweeps.delete(sweep, as_json)
