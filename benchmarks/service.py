"""Runs one experiment as a user would, and watches its workers' memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Result(NamedTuple):
    experiment: dict[str, Any]
    peak_megabytes: dict[str, float]  # the largest resident size of each role


def run_experiment(spec: dict[str, Any], *options: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        spec_path, output_path = Path(folder, "spec.json"), Path(folder, "result.json")
        spec_path.write_text(json.dumps(spec))
        environment = {k: v for k, v in os.environ.items() if not k.startswith("REPLAYFORGE_")}
        environment["REPLAYFORGE_DATA_DIR"] = f"{folder}/data"
        command = [sys.executable, "-m", "replayforge", "run", spec_path, "--json", *options]
        with output_path.open("w") as output, tempfile.TemporaryFile("w+") as progress:
            process = psutil.Popen(command, env=environment, stdout=output, stderr=progress)
            peaks: dict[str, float] = {}
            while process.poll() is None:
                _note_memory(process, peaks)
                time.sleep(0.5)
            if process.returncode:
                progress.seek(0)
                print(progress.read(), file=sys.stderr)
                raise subprocess.CalledProcessError(process.returncode, command)
        return Result(json.loads(output_path.read_text()), peaks)


def _note_memory(parent: psutil.Process, peaks: dict[str, float]) -> None:
    with suppress(psutil.NoSuchProcess):
        for child in parent.children(recursive=True):
            words = child.cmdline()
            if "replayforge._workers" in words:
                role = words[-3]
                peaks[role] = max(peaks.get(role, 0), child.memory_info().rss / 1e6)
