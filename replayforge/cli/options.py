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


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
