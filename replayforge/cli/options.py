"""The options that several groups of commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class PolicyChoice(StrEnum):
    BEST = "best"
    LATEST = "latest"


class Clock(StrEnum):
    ENV_STEPS = "env_steps"
    UPDATES = "updates"
    SECONDS = "seconds"


AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
PolicyArgument = Annotated[
    str, typer.Argument(metavar="POLICY", help="An experiment's id or name, or a policy zip.")
]
WhichPolicy = Annotated[
    PolicyChoice, typer.Option(help="Use the experiment's best-scoring policy, or its latest.")
]
