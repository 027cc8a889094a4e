"""The commands and their options. Commands import their code lazily, so `--help` is fast."""

import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import replayforge
from replayforge.cli import dataset_app, sweep_app, token_app
from replayforge.cli.completion import experiments, experiments_and_sweeps
from replayforge.cli.options import AsJson, Clock, PolicyArgument, PolicyChoice, WhichPolicy

# Help is plain text, because Typer's Rich layout shows flags as if they took a `<bool>` value.
app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(dataset_app.app, name="dataset")
app.add_typer(sweep_app.app, name="sweep")
app.add_typer(token_app.app, name="token")

Spec = Annotated[
    Path,
    typer.Argument(metavar="SPEC", help="A spec file in YAML or JSON, or - for standard input."),
]
Reference = Annotated[
    str,
    typer.Argument(
        metavar="EXPERIMENT", help="The experiment's id or name.", autocompletion=experiments
    ),
]
References = Annotated[
    list[str],
    typer.Argument(
        metavar="EXPERIMENT_OR_SWEEP",
        help="Ids or names of experiments or sweeps.",
        autocompletion=experiments_and_sweeps,
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="PATH=VALUE", help="Override a setting, as in agent.gamma=0.9. Repeatable."
    ),
]
Episodes = Annotated[
    int, typer.Option(min=1, max=10**6, metavar="N", help="How many episodes to play.")
]
EpisodeSeed = Annotated[
    int,
    typer.Option(min=0, metavar="N", help="Seeds the episodes, so that a score can be repeated."),
]


class PolicyFormat(StrEnum):
    ZIP = "zip"
    ONNX = "onnx"


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(replayforge.__version__)
        raise typer.Exit


@app.callback()
def main_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train off-policy reinforcement-learning agents.

    Describe an experiment in a spec file, check it with `validate`, and train it with `run`.
    """


@app.command()
def run(
    spec: Spec,
    overrides: Overrides = None,
    as_json: AsJson = False,
    inline: Annotated[
        bool,
        typer.Option(
            "--inline", help="Train in this one process, for repeatable results and debugging."
        ),
    ] = False,
) -> None:
    """Train an experiment from a spec, and wait for the result.

    Ctrl-C saves a checkpoint and suspends the experiment. The exit code is 0 if training succeeded,
    130 after Ctrl-C, and 1 otherwise.
    """
    from replayforge.cli import code_upload, spec_folder, specs, training

    with specs.opened(spec, overrides) as document:
        folder = spec_folder.of_file(spec)
        document = code_upload.with_code_ids(document, folder, inline)
        raise typer.Exit(training.run(document, as_json, inline, folder))


@app.command()
def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="PORT", help="The port to listen on. 0 picks a free port."
        ),
    ] = 8000,
) -> None:
    """Start the controller: the HTTP API and the experiment queue.

    Ctrl-C checkpoints the experiments that run on this machine, and the next `serve` resumes them.
    """
    from replayforge.cli import training

    training.serve(host, port)


@app.command()
def submit(spec: Spec, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Queue an experiment for `serve` to train, and print its id."""
    from replayforge.cli import code_upload, commands, spec_folder, specs

    with specs.opened(spec, overrides) as document:
        commands.submit(code_upload.with_code_ids(document, spec_folder.of_file(spec)), as_json)


@app.command()
def validate(
    spec: Spec,
    overrides: Overrides = None,
    as_json: AsJson = False,
    spec_only: Annotated[
        bool,
        typer.Option(
            "--spec-only",
            help="Only check the settings, and print the resolved spec. Imports none of your code.",
        ),
    ] = False,
    show_spec: Annotated[
        bool,
        typer.Option(
            "--show-spec", help="Also print the spec as YAML, with every default filled in."
        ),
    ] = False,
) -> None:
    """Check a spec without training.

    Steps the environment and builds the networks on this machine. Reports the observation and
    action spaces, the number of weights, the memory needed, and any warnings.
    """
    from replayforge.cli import spec_folder, specs, validation

    with specs.opened(spec, overrides) as document:
        validation.validate(document, spec_only, as_json, show_spec, spec_folder.of_file(spec))


@app.command()
def schema() -> None:
    """Print the JSON Schema of specs, for completion in an editor."""
    from replayforge.api_schema.json_schema import spec_schema

    print(spec_schema(), end="")


@app.command("list")
def list_experiments(
    state: Annotated[
        list[str] | None,
        typer.Option(
            "--state",
            metavar="STATE",
            help="Only list experiments in this state, such as running. Repeatable.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Only list experiments with this name."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List experiments, newest first."""
    from replayforge.cli import commands

    commands.list_experiments(state, name, as_json)


@app.command()
def status(experiment: Reference, as_json: AsJson = False) -> None:
    """Show an experiment's state, progress, workers and events."""
    from replayforge.cli import commands

    commands.status(experiment, as_json)


@app.command()
def watch(experiment: Reference, as_json: AsJson = False) -> None:
    """Follow an experiment's progress until it stops.

    The exit code is 0 only if the experiment succeeded.
    """
    from replayforge.cli import commands

    raise typer.Exit(commands.watch(experiment, as_json))


@app.command()
def logs(
    experiment: Reference,
    worker: Annotated[
        str | None,
        typer.Option(
            "--worker",
            metavar="WORKER",
            help="Only one role, such as learner, or one worker, such as actor-0.",
        ),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing while the experiment runs.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each line as a JSON object.")
    ] = False,
) -> None:
    """Print the output of an experiment's workers."""
    from replayforge.cli import commands

    commands.logs(experiment, worker, follow, as_json)


@app.command()
def suspend(experiment: Reference, as_json: AsJson = False) -> None:
    """Pause an experiment: save a checkpoint and stop its workers."""
    from replayforge.cli import commands

    commands.halt(experiment, "suspend", as_json)


@app.command()
def resume(
    experiment: Reference,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="PATH=VALUE",
            help="Change a learning rate, exploration, or a setting under stop, actors or learner, "
            "as in stop.env_steps=200000 or agent.learning_rate=1e-4. Repeatable.",
        ),
    ] = None,
    as_json: AsJson = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Train now and wait for the result, as `run` does.")
    ] = False,
    inline: Annotated[
        bool, typer.Option("--inline", help="Like --wait, but in this one process.")
    ] = False,
) -> None:
    """Continue an experiment from its last checkpoint.

    Without --wait or --inline, the experiment is only queued, for `serve` to train.
    """
    from replayforge.cli import commands, training

    if wait or inline:
        raise typer.Exit(training.resume(experiment, overrides or [], as_json, inline))
    commands.resume(experiment, overrides or [], as_json)


@app.command()
def scale(
    experiment: Reference,
    actors: Annotated[int, typer.Option("--actors", help="The new number of actor processes.")],
    as_json: AsJson = False,
) -> None:
    """Change a running experiment's number of actors."""
    from replayforge.cli import commands

    commands.scale(experiment, actors, as_json)


@app.command()
def cancel(experiment: Reference, as_json: AsJson = False) -> None:
    """Stop an experiment for good, keeping its policies and logs."""
    from replayforge.cli import commands

    commands.halt(experiment, "cancel", as_json)


@app.command()
def delete(experiment: Reference, as_json: AsJson = False) -> None:
    """Stop an experiment, and erase its record and files."""
    from replayforge.cli import commands

    commands.delete(experiment, as_json)


@app.command()
def export(
    experiment: Reference,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The file to write, or a folder to put it in. Default: ID-CHECKPOINT.FORMAT.",
        ),
    ] = None,
    checkpoint: WhichPolicy = PolicyChoice.BEST,
    format: Annotated[
        PolicyFormat,
        typer.Option(help="A zip for Python and TensorFlow Serving, or ONNX for other languages."),
    ] = PolicyFormat.ZIP,
    as_json: AsJson = False,
) -> None:
    """Save a trained policy as a standalone zip or ONNX file."""
    from replayforge.cli import commands

    commands.export(experiment, output or Path(), checkpoint.value, as_json, format.value)


@app.command()
def plot(
    references: References,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .png or .svg to write.")
    ] = Path("curves.png"),
    curve: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The curve to draw, such as train_return or loss. Default: eval_return, or "
            "estimated_return with no environment.",
        ),
    ] = None,
    against: Annotated[
        Clock | None,
        typer.Option(help="The x axis. Default: env_steps, or updates for an offline run."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plot learning curves to an image.

    Runs that differ only in their seed become one line with a confidence band.
    """
    from replayforge.cli import curves

    curves.plot(references, output, curve, against, as_json)


@app.command("curves")
def save_curves(
    references: References,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="Where to write. Default: curves.csv, or tensorboard/ with --tensorboard.",
        ),
    ] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write a TensorBoard log folder instead of CSV.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Save learning curves as CSV or for TensorBoard."""
    from replayforge.cli import curves

    output = output or Path("tensorboard" if tensorboard else "curves.csv")
    curves.save(references, output, tensorboard, as_json)


@app.command()
def play(
    policy: PolicyArgument,
    episodes: Episodes = 10,
    seed: EpisodeSeed = 0,
    checkpoint: WhichPolicy = PolicyChoice.BEST,
    record: Annotated[
        Path | None, typer.Option(help="Save a video of the first episode to this .gif or .mp4.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play a trained policy on this machine, or record a video."""
    from replayforge.cli import playing

    playing.play(policy, episodes, seed, checkpoint.value, record, as_json)


@app.command()
def evaluate(
    policy: PolicyArgument,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="PATH=VALUE",
            help="Change a setting under env or evaluation, as in env.kwargs.prices=2027.csv, or "
            "give a folder as code. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="Also score this function from the environment's observation to its action.",
        ),
    ] = None,
    episodes: Episodes = 50,
    seed: EpisodeSeed = 0,
    checkpoint: WhichPolicy = PolicyChoice.BEST,
    as_json: AsJson = False,
) -> None:
    """Score a trained policy beside random play and your baseline.

    All play the same episodes, on this machine. Each mean, and each difference from the policy,
    comes with a 95% interval.
    """
    from replayforge.cli import evaluation

    evaluation.evaluate(
        policy, overrides or [], baseline, episodes, seed, checkpoint.value, as_json
    )


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the locale's encoding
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
