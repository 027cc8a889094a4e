"""Runs one experiment as a user would: `replayforge run`, with its controller and Redis."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from replayforge.cli.connection import connect
from replayforge.service.settings import PREFIX, Settings

ROOT = Path(__file__).parents[2]
NO_EVALUATION = {"every_env_steps": 10**9, "episodes": 1}
_WORKER_MODULE = "replayforge.workers"

Watcher = Callable[[dict[str, float], Path], None]  # resident MB by process, and the data folder


class Result(NamedTuple):
    experiment: dict[str, Any]
    curve: list[dict[str, Any]]
    wall_seconds: float  # the whole command's

    @property
    def steady_points(self) -> list[dict[str, Any]]:
        """The learner's curve points, from its first update to the run's time limit."""
        limit = self.experiment["spec"]["stop"]["seconds"]
        trained = (point for point in self.curve if "updates_per_second" in point["values"])
        return [point for point in trained if point["updates"] and point["seconds"] <= limit]

    def per_second(self, counter: str) -> float:
        first, *_, last = self.steady_points
        return (last[counter] - first[counter]) / (last["seconds"] - first["seconds"])


def forget_settings() -> None:
    """Unsets every setting, so that no benchmark reaches the user's controller or servers."""
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]


def run_experiment(
    spec: dict[str, Any] | Path,
    *options: str,
    watch: Watcher | None = None,
    watch_every_seconds: float = 2,
    source: Path = ROOT,
) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data, output, log = folder / "data", folder / "result.json", folder / "log"
        path = spec if isinstance(spec, Path) else folder / "spec.json"
        if not isinstance(spec, Path):
            path.write_text(json.dumps(spec))
        command = [sys.executable, "-P", "-m", "replayforge", "run", path, "--json", *options]
        environment = os.environ | {f"{PREFIX}DATA_DIR": str(data), "PYTHONPATH": str(source)}
        with output.open("w") as stdout, log.open("w") as stderr:
            started = time.monotonic()
            process = subprocess.Popen(command, env=environment, stdout=stdout, stderr=stderr)
            try:
                while watch and process.poll() is None:
                    with suppress(psutil.NoSuchProcess):
                        watch(_resident_megabytes(psutil.Process(process.pid)), data)
                    time.sleep(watch_every_seconds)
                process.wait()
            finally:  # SIGTERM makes the command stop its detached workers
                process.send_signal(signal.SIGTERM)
                process.wait()
            wall_seconds = time.monotonic() - started
        if process.returncode:
            raise RuntimeError(f"the experiment failed:\n{log.read_text()[-4000:]}")
        experiment = json.loads(output.read_text())
        with connect(Settings(data_dir=data)) as client:
            return Result(experiment, client.metrics(experiment["id"]), wall_seconds)


def _resident_megabytes(controller: psutil.Process) -> dict[str, float]:
    sizes = defaultdict(float, controller=controller.memory_info().rss / 1e6)
    for child in controller.children(recursive=True):
        sizes[role_of(child)] += child.memory_info().rss / 1e6
    return dict(sizes)


def role_of(process: psutil.Process) -> str:
    words = process.cmdline()
    if _WORKER_MODULE in words:
        return words[words.index(_WORKER_MODULE) + 2]
    if f"{_WORKER_MODULE}.fork_server" in words:
        return "fork servers"
    return "log keepers and watchdog" if sys.executable in words else "Redis"
