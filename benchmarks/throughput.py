"""DQN on CartPole, end to end, against Stable-Baselines3: `make benchmark`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.service import Result, run_experiment

HERE = Path(__file__).parent
PEER = HERE / ".peers" / "stable-baselines3"
PEER_PACKAGES = ["torch==2.13.0", "stable-baselines3==2.9.2"]
SETTINGS: dict[str, Any] = {
    "hidden": [256, 256],
    "batch_size": 64,
    "learning_rate": 5e-4,
    "samples_per_insert": 32,
    "warmup_steps": 1000,
    "env_steps": 20_000,
}
REPEATS = 3
LEAST_RATIO = 2.5
MOST_ACTOR_MEGABYTES = 150


def install_peer() -> None:
    if not (PEER / "installed").exists():
        print("Installing Stable-Baselines3 in an environment of its own...", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", PEER], check=True)
        for package in PEER_PACKAGES:  # in turn, so that the second keeps the first
            subprocess.run([PEER / "bin/pip", "install", "--quiet", package], check=True)
        (PEER / "installed").touch()


def time_peer(seed: int, threads: int) -> float:
    settings = json.dumps(SETTINGS | {"seed": seed})
    command = [str(PEER / "bin/python"), "-P", str(HERE / "sb3_dqn.py"), settings, str(threads)]
    return json.loads(subprocess.check_output(command))["updates_per_second"]


def run_ours(seed: int) -> Result:
    agent = {name: SETTINGS[name] for name in ("batch_size", "learning_rate")}
    replay = {name: SETTINGS[name] for name in ("samples_per_insert", "warmup_steps")}
    spec = {
        "seed": seed,
        "env": {"id": "CartPole-v1"},
        "agent": {"type": "dqn", "network": {"hidden": SETTINGS["hidden"]}, **agent},
        "replay": {"priority_exponent": 0.6, **replay},
        "stop": {"env_steps": SETTINGS["env_steps"]},
    }
    return run_experiment(spec)


def main() -> int:
    install_peer()
    ours, actors = [], []
    peer: dict[int, list[float]] = {threads: [] for threads in sorted({1, os.cpu_count() or 1})}
    for seed in range(REPEATS):  # interleaved, so that a drifting machine touches both sides
        result = run_ours(seed)
        progress = result.experiment["progress"]
        ours.append(progress["updates"] / progress["seconds"])
        actors.append(result.peak_megabytes["actor"])
        print(f"seed {seed}: Replayforge {ours[-1]:.0f} updates/s", end="", flush=True)
        for threads, rates in peer.items():
            rates.append(time_peer(seed, threads))
            print(f"; Stable-Baselines3, threads={threads}: {rates[-1]:.0f}", end="", flush=True)
        print()
    best_peer = max(map(median, peer.values()))
    ratio = median(ours) / best_peer
    print(f"Medians: {median(ours):.0f} against {best_peer:.0f} updates/s")
    print(f"Ratio: {ratio:.2f} (at least {LEAST_RATIO})")
    print(f"Largest actor: {max(actors):.0f} MB (under {MOST_ACTOR_MEGABYTES})")
    return 0 if ratio >= LEAST_RATIO and max(actors) < MOST_ACTOR_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
