"""The `dataset` commands and their options."""

from typing import Annotated

import typer

from replayforge.cli.options import AsJson, PolicyArgument, PolicyChoice, WhichPolicy

app = typer.Typer(
    no_args_is_help=True, help="Manage datasets for offline RL and imitation learning."
)

Reference = Annotated[
    str, typer.Argument(metavar="DATASET", help="The dataset's id or unique name.")
]


@app.command()
def upload(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="An .npz, an HDF5 file, or a Minari dataset's zip, folder or local id.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="The dataset's name. Default: the file's name, or the Minari id.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Upload a dataset, and print its id."""
    from replayforge.cli import datasets

    datasets.upload(source, name, as_json)


@app.command()
def record(
    policy: PolicyArgument,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="The dataset's name. Default: the experiment's name."
        ),
    ] = None,
    episodes: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many episodes to record.")
    ] = 100,
    seed: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Seeds the episodes, so that a dataset can be repeated."
        ),
    ] = 0,
    noise: Annotated[
        float,
        typer.Option(
            min=0,
            metavar="AMOUNT",
            help="Exploration noise. For each choice, the chance of a random legal option. "
            "For each amount, scaled to [-1, 1], the standard deviation of Gaussian noise.",
        ),
    ] = 0.0,
    checkpoint: WhichPolicy = PolicyChoice.BEST,
    minari_id: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Also save a local Minari dataset with this id, such as cartpole/expert-v0.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record a policy's episodes as a dataset, and print its id."""
    from replayforge.cli import recording

    recording.record(policy, name, episodes, seed, noise, checkpoint.value, minari_id, as_json)


@app.command("list")
def list_datasets(
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Only list datasets with this name."),
    ] = None,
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
    """Erase a dataset.

    Refused while a queued, running or suspended experiment uses the dataset.
    """
    from replayforge.cli import datasets

    datasets.delete(dataset, as_json)
