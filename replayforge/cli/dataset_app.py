"""The `dataset` commands and their options."""

from typing import Annotated

import typer

from replayforge.cli.options import AsJson, PolicyChoice

app = typer.Typer(no_args_is_help=True, help="Upload, record, inspect and delete datasets.")

Reference = Annotated[str, typer.Argument(metavar="DATASET", help="An id or a unique name.")]


@app.command()
def upload(
    source: Annotated[
        str,
        typer.Argument(
            help="An .npz, an HDF5 file, or a Minari dataset's zip, folder or local id."
        ),
    ],
    name: Annotated[str | None, typer.Option(help="Default: the file's name, or the id.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store a dataset, and print its id."""
    from replayforge.cli import datasets

    datasets.upload(source, name, as_json)


@app.command()
def record(
    policy: Annotated[str, typer.Argument(help="An experiment's id or name, or a policy zip.")],
    name: Annotated[str | None, typer.Option(help="Default: the experiment's name.")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many to play.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="One seed gives one dataset.")] = 0,
    noise: Annotated[
        float,
        typer.Option(
            min=0,
            help="Discrete: the chance of a random legal action. Continuous: the deviation of "
            "Gaussian noise, where the actions' range is 2.",
        ),
    ] = 0.0,
    checkpoint: Annotated[
        PolicyChoice, typer.Option(help="Which policy of an experiment.")
    ] = PolicyChoice.BEST,
    minari_id: Annotated[
        str | None, typer.Option(help="Also keep it in Minari's folder, as in cartpole/expert-v0.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play a trained policy here, store its episodes as a dataset, and print the id."""
    from replayforge.cli import recording

    recording.record(policy, name, episodes, seed, noise, checkpoint.value, minari_id, as_json)


@app.command("list")
def list_datasets(
    name: Annotated[str | None, typer.Option(help="Only those with this name.")] = None,
    as_json: AsJson = False,
) -> None:
    """List datasets, newest first."""
    from replayforge.cli import datasets

    datasets.list_datasets(name, as_json)


@app.command()
def inspect(dataset: Reference, as_json: AsJson = False) -> None:
    """Show a dataset's arrays, steps, episodes and returns."""
    from replayforge.cli import datasets

    datasets.inspect(dataset, as_json)


@app.command()
def delete(dataset: Reference, as_json: AsJson = False) -> None:
    """Erase a dataset, unless an experiment that is under way or suspended names it."""
    from replayforge.cli import datasets

    datasets.delete(dataset, as_json)
