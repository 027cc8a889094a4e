"""Writes a data folder with a finished run: `python -m tests.stored.make NAME`."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from harness.site import Site
from replayforge import load_policy
from replayforge.policy.policy import act_with_values
from tests.toy_envs import played_at_random

HERE = Path(__file__).parent
KEPT = ("*.db", "artifacts/**/*")
NETWORK = {"hidden": [4], "recurrent": {"units": 2}, "normalize_observations": True}
SPEC = {
    "name": "stored",
    "env": {"id": "tests.toy_envs:Shapes-v0", "kwargs": {"masked": True}},
    "agent": {"type": "rainbow", "batch_size": 4, "distribution": {"atoms": 5}, "network": NETWORK},
    "data": {"demonstrations": "random"},
    "replay": {"warmup_steps": 100, "sequence_length": 4},
    "evaluation": {"every_env_steps": 300, "episodes": 2},
    "checkpoint": {"keep": 1},
    "stop": {"env_steps": 300},
}


def values_of(policy_path):
    policy, state, values = load_policy(policy_path), None, []
    for observation in ([0.1, 0.5, 0.9], [0.7, 0.2, 0.3]):
        answer = act_with_values(policy, observation, state, [1, 1, 1], None)
        state = answer.state
        values += answer.values
    return values


def main(name):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        site.environment["PYTHONPATH"] = str(HERE.parents[1])
        site.environment["REPLAYFORGE_ALLOWED_MODULES"] = "tests"
        np.savez(site.root / "random.npz", **played_at_random(40, masked=True))
        site.cli("dataset", "upload", "random.npz")
        run = site.json("run", site.spec_file(SPEC), "--inline")
        site.cli("sweep", "submit", site.spec_file({"base": SPEC, "seeds": [1, 2]}))
        site.cli("export", "stored", "-o", "policy.zip")
        facts = {"progress": run["progress"], "values": values_of(site.root / "policy.zip")}
        for path in (path for pattern in KEPT for path in site.data.glob(pattern)):
            if path.is_file():
                copy = HERE / name / "data" / path.relative_to(site.data)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        (HERE / name / "facts.json").write_text(json.dumps(facts, indent=1))


if __name__ == "__main__":
    main(sys.argv[1])
