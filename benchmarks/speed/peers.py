"""Installs each peer in an environment of its own, and runs a script there."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from harness import CHECKOUT

_ENVIRONMENTS = Path(__file__).parents[1] / ".peers"
_SCRIPTS = Path(__file__).with_name("peer_scripts")
TORCH = "torch==2.13.0"
_BASELINES = "stable-baselines3==2.9.2 gymnasium==1.4.0 numpy==2.4.6"
ROBOTICS = "gymnasium-robotics==1.4.2 mujoco==4.2.0"

THREAD_COUNTS = sorted({1, min(2, os.cpu_count() or 1), os.cpu_count() or 1})


class Peer(NamedTuple):
    name: str
    module: str
    packages: tuple[str, ...]  # installed in turn, so that each group keeps what came before
    launcher: tuple[str, ...] = ()

    @property
    def _folder(self) -> Path:
        return _ENVIRONMENTS / self.name.lower()

    def install(self) -> None:
        stamp, wanted = self._folder / "installed", "\n".join(self.packages)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing {self.name} in {self._folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", self._folder], check=True)
        for group in self.packages:
            pip = [self._folder / "bin/python", "-m", "pip", "install", "--quiet"]
            subprocess.run([*pip, *group.split()], check=True)
        stamp.write_text(wanted)

    def run(self, script: str, settings: dict[str, Any], most_seconds: float | None = None) -> Any:
        """Runs a script with JSON `settings`, and returns the JSON on its last line of output."""
        return self._run(["-P", str(_SCRIPTS / script)], settings, timeout=most_seconds)

    def run_module(self, module: str, settings: dict[str, Any]) -> Any:
        """The same for a module of this checkout, which may import others."""
        return self._run(["-m", module], settings, cwd=CHECKOUT)

    def _run(self, program: list[str], settings: dict[str, Any], **options: Any) -> Any:
        command = [*self.launcher, self._folder / "bin/python", *program, json.dumps(settings)]
        process = subprocess.run(command, capture_output=True, text=True, **options)
        if process.returncode:
            raise RuntimeError(f"{self.name} failed in {program[-1]}:\n{process.stderr[-4000:]}")
        return json.loads(process.stdout.splitlines()[-1])


STABLE_BASELINES3 = Peer(
    "Stable-Baselines3", "stable_baselines3", (TORCH, f"{_BASELINES} minatar==1.0.15", ROBOTICS)
)
SBX = Peer(
    "SBX",
    "sbx",
    (TORCH, f"{_BASELINES} sbx-rl==0.28.0 jax==0.10.2 flax==0.12.8 optax==0.2.9", ROBOTICS),
)
REVERB = Peer(
    "Reverb",
    "reverb",
    ("dm-reverb==0.14.0 tensorflow-cpu==2.15.1 numpy==1.26.4",),
    launcher=("unshare", "--map-root-user", "--net"),  # Reverb listens on every interface
)
