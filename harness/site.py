"""Runs the real `replayforge` command in a temporary installation, and waits for its results."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from replayforge import Client
from replayforge.protocol.keys import connect
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.host.private_redis import PrivateRedis

USER_CODE = Path(__file__).with_name("user_code")
TIMEOUT_SECONDS = 240


def until(condition):
    """Polls `condition` until it gives a true value, and returns that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.1)
    return value


def warnings_of(client, experiment):
    """Without those on how well it learned, which a run too short to learn may get."""
    return [
        event
        for event in client.events(experiment)
        if event["level"] == "warning"
        and event["reason"] not in ("did_not_learn", "policy_collapsed")
    ]


def tiny_spec(env_steps=400, **env_kwargs):
    """A DQN that reaches the best return, 5, within a few hundred steps."""
    return {
        "name": "tiny",
        "env": {"id": "workers:Switch-v0", "kwargs": env_kwargs},
        "agent": {"type": "dqn", "gamma": 0, "learning_rate": 0.02, "network": {"hidden": [16]}},
        "replay": {"warmup_steps": 100},
        "evaluation": {"every_env_steps": 200, "episodes": 4},
        "stop": {"env_steps": env_steps},
    }


class Site:
    """A temporary installation: a working folder, a data folder, and the processes run there."""

    def __init__(self, root):
        (root / "tmp").mkdir(parents=True)
        self.root = root.resolve()
        self.data = self.root / "data"
        self.command = [sys.executable, "-m", "replayforge"]
        self.environment = os.environ | {
            "REPLAYFORGE_DATA_DIR": str(self.data),
            "PYTHONPATH": str(USER_CODE),
            "TMPDIR": str(self.root / "tmp"),
        }
        self._started = []
        self._clients = []

    def spec_file(self, spec):
        path = self.root / f"{uuid.uuid4().hex}.json"
        path.write_text(json.dumps(spec))
        return path

    def start(self, *arguments, output=subprocess.PIPE):
        process = subprocess.Popen(
            [*self.command, *map(str, arguments)],
            cwd=self.root,
            env=self.environment,
            stdout=output,
            stderr=output,
            text=True,
        )
        self._started.append(process)
        return process

    def finish(self, process, code=0):
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == code, f"{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    def cli(self, *arguments, code=0):
        return self.finish(self.start(*arguments), code)

    def json(self, *arguments, code=0):
        return json.loads(self.cli(*arguments, "--json", code=code).stdout)

    def serve(self, output=None, **settings):
        """Starts a controller, and returns it with a client. Later commands keep `settings`."""
        for name, value in ({"allowed_modules": "workers"} | settings).items():
            self.environment[f"REPLAYFORGE_{name.upper()}"] = str(value)
        process = self.start("serve", "--port", 0, output=output)
        return process, self.client_of(process)

    def client_of(self, process):
        view = Path(f"/proc/{process.pid}/root")  # the controller may have its own mounts
        folder = DataFolder(Path(f"{view}{self.data}") if view.exists() else self.data)
        until(lambda: folder.live_controller() or process.poll() is not None)
        token = self.environment.get("REPLAYFORGE_TOKEN") or folder.token()
        self._clients.append(Client(folder.live_controller().url, token))
        return self._clients[-1]

    def mount_small_disk(self, folder, megabytes):
        """Mounts a small tmpfs at `folder`, which only commands that start later can see."""
        script = f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && exec "$@"'
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
        if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("mount namespaces are unavailable")
        self.command = [*prefix, *self.command]

    def redis_keys(self):
        with connect(PrivateRedis(self.data / "redis").url) as client:
            return client.keys()

    def processes(self):
        """Every process of this site, even a detached one, found by its working folder."""
        found = psutil.process_iter(["cwd", "cmdline"])
        return [p for p in found if Path(p.info["cwd"] or "/").is_relative_to(self.root)]

    def workers(self):
        return [p for p in self.processes() if "replayforge.workers" in (p.info["cmdline"] or [])]

    def close(self):
        """Stops the commands as a user would, and returns any processes left behind."""
        for client in self._clients:
            client.close()
        for process in self._started:
            if process.poll() is None:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=TIMEOUT_SECONDS)
        leftovers = self.processes()
        for process in leftovers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return [process.info["cmdline"] for process in leftovers]


def reach(client, experiment_id, condition):
    """Waits for a condition on an experiment, and gives up at once if the experiment fails."""

    def check():
        experiment = client.get(experiment_id)
        if condition(experiment):
            return experiment
        assert experiment["state"] != "failed", "\n".join(client.logs(experiment_id))
        return None

    return until(check)


def worker(experiment, role):
    """The status of the first worker in this role, or {} if there is none yet."""
    return next((w for w in experiment["workers"] if w["role"] == role), {})
