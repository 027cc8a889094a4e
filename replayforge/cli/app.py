"""The commands and their options. Each imports what it needs, so that `--help` answers at once."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

import replayforge
from replayforge.cli import dataset_app, sweep_app
from replayforge.cli.completion import either, experiments
from replayforge.cli.options import AsJson, Clock, PolicyChoice

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(dataset_app.app, name="dataset")
app.add_typer(sweep_app.app, name="sweep")

Spec = Annotated[
    Path, typer.Argument(metavar="SPEC", help="A YAML or JSON file, or - for standard input.")
]
Reference = Annotated[
    str, typer.Argument(metavar="EXPERIMENT", help="An id or a name.", autocompletion=experiments)
]
References = Annotated[
    list[str],
    typer.Argument(metavar="EXPERIMENT_OR_SWEEP...", help="Ids or names.", autocompletion=either),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change the spec, as in agent.gamma=0.9."),
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(replayforge.__version__)
        raise typer.Exit


@app.callback()
def main_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train off-policy reinforcement-learning agents."""


@app.command()
def run(
    spec: Spec,
    overrides: Overrides = None,
    as_json: AsJson = False,
    inline: Annotated[
        bool, typer.Option("--inline", help="Use one process: repeatable, and fit for a debugger.")
    ] = False,
) -> None:
    """Train one experiment. Ctrl-C suspends it. Exits with 0 only if it succeeded."""
    from replayforge.cli import specs, training

    with specs.opened(spec, overrides) as document:
        raise typer.Exit(training.run(document, as_json, inline))


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Run the controller. Ctrl-C checkpoints what is running, and the next start resumes it."""
    from replayforge.cli import training

    training.serve(host, port)


@app.command()
def submit(spec: Spec, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Queue an experiment, and print its id."""
    from replayforge.cli import commands, specs

    with specs.opened(spec, overrides) as document:
        commands.submit(document, as_json)


@app.command()
def validate(
    spec: Spec,
    overrides: Overrides = None,
    as_json: AsJson = False,
    spec_only: Annotated[
        bool, typer.Option("--spec-only", help="Import nothing, as for code that is elsewhere.")
    ] = False,
) -> None:
    """Try a spec's environment and networks, and print it with every default resolved."""
    from replayforge.cli import specs, validation

    with specs.opened(spec, overrides) as document:
        validation.validate(document, spec_only, as_json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a spec, for an editor."""
    from replayforge.api_schema.json_schema import spec_schema

    print(spec_schema(), end="")


@app.command("list")
def list_experiments(
    state: Annotated[list[str] | None, typer.Option(help="Only those in this state.")] = None,
    name: Annotated[str | None, typer.Option(help="Only those with this name.")] = None,
    as_json: AsJson = False,
) -> None:
    """List experiments, newest first."""
    from replayforge.cli import commands

    commands.list_experiments(state, name, as_json)


@app.command()
def status(experiment: Reference, as_json: AsJson = False) -> None:
    """Show an experiment's state, progress, workers and latest events."""
    from replayforge.cli import commands

    commands.status(experiment, as_json)


@app.command()
def watch(experiment: Reference, as_json: AsJson = False) -> None:
    """Show progress until an experiment ends or is suspended. Exits with 0 only if it succeeded."""
    from replayforge.cli import commands

    raise typer.Exit(commands.watch(experiment, as_json))


@app.command()
def logs(
    experiment: Reference,
    worker: Annotated[str | None, typer.Option(help="A role, or a name such as actor-0.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on while it runs.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
) -> None:
    """Print the workers' output."""
    from replayforge.cli import commands

    commands.logs(experiment, worker, follow, as_json)


@app.command()
def suspend(experiment: Reference, as_json: AsJson = False) -> None:
    """Checkpoint an experiment, and free its workers."""
    from replayforge.cli import commands

    commands.halt(experiment, "suspend", as_json)


@app.command()
def resume(
    experiment: Reference,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=VALUE", help="Change stop, actors or learner."),
    ] = None,
    as_json: AsJson = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Train it to its end, as `run` does.")
    ] = False,
    inline: Annotated[bool, typer.Option("--inline", help="The same, in one process.")] = False,
) -> None:
    """Queue an experiment again, to go on from its last checkpoint."""
    from replayforge.cli import commands, training

    if wait or inline:
        raise typer.Exit(training.resume(experiment, overrides or [], as_json, inline))
    commands.resume(experiment, overrides or [], as_json)


@app.command()
def cancel(experiment: Reference, as_json: AsJson = False) -> None:
    """Stop an experiment for good. Its policies and logs are kept."""
    from replayforge.cli import commands

    commands.halt(experiment, "cancel", as_json)


@app.command()
def delete(experiment: Reference, as_json: AsJson = False) -> None:
    """Stop an experiment, and erase all that belongs to it."""
    from replayforge.cli import commands

    commands.delete(experiment, as_json)


@app.command()
def export(
    experiment: Reference,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .zip or a folder. Default: ID-CHECKPOINT.zip."),
    ] = None,
    checkpoint: Annotated[PolicyChoice, typer.Option(help="Which policy.")] = PolicyChoice.BEST,
    as_json: AsJson = False,
) -> None:
    """Save an experiment's policy as a zip that acts on its own."""
    from replayforge.cli import commands

    commands.export(experiment, output or Path(), checkpoint.value, as_json)


@app.command()
def plot(
    references: References,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png or an .svg.")] = Path(
        "curves.png"
    ),
    curve: Annotated[str, typer.Option(help="Such as train_return or loss.")] = "eval_return",
    against: Annotated[
        Clock | None, typer.Option(help="Default: env_steps; updates for an offline run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a learning curve. Runs that differ only in their seeds become one line with a band."""
    from replayforge.cli import curves

    curves.plot(references, output, curve, against, as_json)


@app.command("curves")
def save_curves(
    references: References,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: curves.csv, or tensorboard/.")
    ] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Fill a folder for TensorBoard instead.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Save every learning curve as CSV."""
    from replayforge.cli import curves

    output = output or Path("tensorboard" if tensorboard else "curves.csv")
    curves.save(references, output, tensorboard, as_json)


@app.command()
def play(
    policy: Annotated[str, typer.Argument(help="An experiment's id or name, or a policy zip.")],
    episodes: Annotated[int, typer.Option(min=1, max=10**6, help="How many to play.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="One seed gives one score.")] = 0,
    checkpoint: Annotated[
        PolicyChoice, typer.Option(help="Which policy of an experiment.")
    ] = PolicyChoice.BEST,
    record: Annotated[
        Path | None, typer.Option(help="Film the first episode, as a .gif or an .mp4.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a trained policy here, on fresh episodes."""
    from replayforge.cli import playing

    playing.play(policy, episodes, seed, checkpoint.value, record, as_json)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        app(prog_name="replayforge")
    except Exception as error:
        from sqlalchemy.exc import SQLAlchemyError

        from replayforge.cli.display import printable
        from replayforge.service.store.outages import explain

        if isinstance(error, SQLAlchemyError):
            sys.exit(f"Database error: {printable(explain(error))}")
        if not isinstance(error, replayforge.ApiError | OSError | ValueError):
            raise
        sys.exit(f"Error: {printable(str(error))}")
