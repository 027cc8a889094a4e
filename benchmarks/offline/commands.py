"""Runs the `replayforge` command as a user would, with a data folder of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from replayforge.service.settings import PREFIX


def replayforge(folder: Path, *arguments: object, spec: dict[str, Any] | None = None) -> str:
    """The data and any Minari dataset go below `folder`. `spec` goes in, and stdout comes back."""
    environment = {name: x for name, x in os.environ.items() if not name.startswith(PREFIX)}
    environment[f"{PREFIX}DATA_DIR"] = str(folder / "data")
    environment["MINARI_DATASETS_PATH"] = str(folder / "minari")
    process = subprocess.run(
        [sys.executable, "-m", "replayforge", *map(str, arguments)],
        input=json.dumps(spec),
        env=environment,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise RuntimeError(f"replayforge {arguments[0]} failed:\n{process.stderr[-4000:]}")
    return process.stdout
