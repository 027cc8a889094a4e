"""One timed run of each side. Its seconds count from the file to a trained policy, with start-up,
loading and compilation. Scoring is left out."""

import hashlib
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from benchmarks.first_try.scoring import score
from benchmarks.offline.commands import replayforge
from benchmarks.offline.method import TASK
from benchmarks.saved_runs import Result, saved
from benchmarks.speed.peers import TORCH, Peer
from replayforge import load_policy

# The peer is scored in our versions of the simulator.
_SIMULATOR = " ".join(f"{name}=={version(name)}" for name in ("gymnasium", "mujoco", "imageio"))
D3RLPY = Peer("d3rlpy", "d3rlpy", (TORCH, "d3rlpy==2.8.1", _SIMULATOR))


class Job(NamedTuple):
    agent: str
    path: Path
    seed: int
    updates: int

    @property
    def name(self) -> str:
        return f"offline-{self.agent}-{self.seed}"

    @property
    def key(self) -> str:
        return f"{hashlib.sha256(self.path.read_bytes()).hexdigest()} {self.updates}"


def ours(job: Job) -> Result:
    return saved(job.name, job.key, lambda: _train_ours(job))


def theirs(job: Job) -> Result:
    return saved(f"peers/{job.name}", f"{job.key} {D3RLPY.packages}", lambda: _train_theirs(job))


def _train_ours(job: Job) -> Result:
    spec = {
        "name": "trained",
        "seed": job.seed,
        "env": TASK.env,
        "agent": {"type": job.agent},
        "data": {"offline": "recorded"},
        "evaluation": {"every_updates": None, "episodes": 1},
        "stop": {"updates": job.updates},
    }
    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name), time.monotonic()
        replayforge(folder, "dataset", "upload", job.path, "--name", "recorded")
        replayforge(folder, "run", "-", spec=spec)
        seconds = time.monotonic() - started
        exported = folder / "policy.zip"
        replayforge(folder, "export", "trained", "--checkpoint", "latest", "--output", exported)
        policy = load_policy(exported)
        result = score(TASK, lambda turn: policy.act(turn.observation)[0])
    return {"score": result, "seconds": seconds}


def _train_theirs(job: Job) -> Result:
    started = time.monotonic()
    settings = job._asdict() | {"path": str(job.path)}
    result = D3RLPY.run_module("benchmarks.offline.peer_script", settings)
    seconds = time.monotonic() - started - result["scoring_seconds"]
    return {"score": result["score"], "seconds": seconds}
