"""The released Replayforge, which some rows are measured against."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import CHECKOUT

COMMIT = "776ebc8"
NAME = f"release {COMMIT}"
_FOLDER = Path(__file__).parents[1] / ".release"


def checkout() -> Path:
    """Its source, to put on `PYTHONPATH`. It runs on this environment's libraries."""
    source = _FOLDER / COMMIT
    if not source.exists():
        _FOLDER.mkdir(exist_ok=True)
        archive = subprocess.run(["git", "archive", COMMIT], cwd=CHECKOUT, capture_output=True)
        if archive.returncode:
            raise RuntimeError(f"this needs a clone with {COMMIT}: {archive.stderr.decode()}")
        partial = Path(tempfile.mkdtemp(dir=_FOLDER))
        subprocess.run(["tar", "-x"], cwd=partial, input=archive.stdout, check=True)
        partial.rename(source)
    return source


def run(script: str, settings: dict[str, Any]) -> Any:
    """Runs a peer script on the release, and returns the JSON on its last line of output."""
    path = Path(__file__).with_name("peer_scripts") / script
    command = [sys.executable, "-P", str(path), json.dumps(settings)]
    environment = os.environ | {"PYTHONPATH": str(checkout())}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{NAME} failed in {script}:\n{process.stderr[-4000:]}")
    return json.loads(process.stdout.splitlines()[-1])


def compile_source(source: Path) -> None:
    """Writes bytecode, as an installation does, so that no timed process compiles any."""
    folders = ("replayforge", "api_schema", "service", "workers")
    subprocess.run([sys.executable, "-m", "compileall", "-q", *folders], cwd=source, check=True)
