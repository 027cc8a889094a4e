"""Writes a data folder with suspended runs: `python -m tests.stored.make_suspended NAME`.

This file uses only the public API, so an earlier release's Python can also run it, as a script.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from replayforge import Client, UnreachableError

HERE = Path(__file__).parent
PLUGIN = HERE / "plugin"
KEPT = ("*.db", "artifacts/**/*")
_SHARED = {
    "replay": {"capacity": 300, "warmup_steps": 100, "samples_per_insert": 4},
    "actors": {"envs": 1},
    "evaluation": {"every_env_steps": 2000, "episodes": 1},
    "checkpoint": {"keep": 1},
    "stop": {"env_steps": 10**6},
}
SPECS = {
    "sac": _SHARED
    | {
        "env": {"id": "Pendulum-v1"},
        "agent": {"type": "sac", "batch_size": 8, "network": {"hidden": [3, 3]}},
    },
    "plugin": _SHARED
    | {
        "env": {"id": "CartPole-v1"},
        "agent": {
            "type": "stored.q_learning",
            "options": {"epsilon": 0.5},
            "batch_size": 8,
            "learning_rate": 3e-4,
            "network": {"hidden": [4], "normalize_observations": True},
        },
        "replay": _SHARED["replay"] | {"priority_exponent": 0.6},
    },
}
_OBSERVATIONS = {
    "sac": [[1, 0, 0], [0, 1, 2], [0, -1, -2], [-1, 0, 1]],
    "plugin": [[0, 0, 0, 0], [0.1, 0.5, -0.1, -1], [-0.1, -0.5, 0.1, 1]],
}


def outputs_of(client, name, checkpoint):
    """The policy's action values, or its actions if they are continuous."""
    answers = [client.act(name, x, checkpoint=checkpoint) for x in _OBSERVATIONS[name]]
    return np.ravel([answer["values"] or answer["action"] for answer in answers]).tolist()


def resume_briefly(client):
    """Trains each run for a few more steps, which move its networks only a little."""
    for name in SPECS:
        client.resume(name, stop={"env_steps": client.get(name)["progress"]["env_steps"] + 10})
    return {name: client.wait(name) for name in SPECS}


@contextmanager
def _controller():
    with subprocess.Popen([sys.executable, "-m", "replayforge", "serve", "--port", "0"]) as process:
        try:
            client = None
            while client is None and process.poll() is None:
                time.sleep(0.5)
                with suppress(UnreachableError):
                    client = Client()
            yield client
        finally:
            process.terminate()


def main(folder_name):
    with tempfile.TemporaryDirectory() as data:
        for variable in [name for name in os.environ if name.startswith("REPLAYFORGE_")]:
            del os.environ[variable]
        os.environ |= {"REPLAYFORGE_DATA_DIR": data, "PYTHONPATH": str(PLUGIN)}
        facts = {}
        with _controller() as client:
            for name, spec in SPECS.items():
                client.submit(spec | {"name": name})
                while client.get(name)["progress"]["eval_return"] is None:
                    assert client.get(name)["state"] != "failed", client.get(name)["message"]
                    time.sleep(0.1)
                client.suspend(name)
                while (run := client.get(name))["state"] != "suspended":
                    time.sleep(0.1)
                facts[name] = {
                    "spec": run["spec"],
                    "progress": run["progress"],
                    "curve_points": len(client.metrics(name)),
                    "best_outputs": outputs_of(client, name, "best"),
                }
        for path in (path for pattern in KEPT for path in Path(data).glob(pattern)):
            if path.is_file():
                copy = HERE / folder_name / "data" / path.relative_to(data)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        with _controller() as client:
            resume_briefly(client)
            for name in SPECS:
                facts[name]["resumed_outputs"] = outputs_of(client, name, "latest")
        (HERE / folder_name / "facts.json").write_text(json.dumps(facts, indent=1))


if __name__ == "__main__":
    main(sys.argv[1])
