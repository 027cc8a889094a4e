"""Resuming with new settings, fine-tuning and evaluating, with the real command."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

from harness.site import USER_CODE, tiny_spec
from replayforge.protocol.artifacts import VARIABLES, Artifacts


@pytest.mark.exhaustive
def test_a_run_beside_its_code_is_resumed_fine_tuned_and_evaluated(site):
    del site.environment["PYTHONPATH"]
    (project := site.root / "project").mkdir()
    shutil.copy(USER_CODE / "workers.py", project / "switch.py")
    env = {"env": {"import": "switch:Switch", "max_episode_steps": 5}}
    (site.root / "rules.py").write_text("def contrary(observation): return 1 - observation[0]")

    def run(document):
        (project / "spec.json").write_text(json.dumps(document | env))
        return site.json("run", project / "spec.json", "--inline")

    def weights(experiment):
        artifacts = Artifacts(str(site.data / "artifacts"), experiment["id"])
        values = safetensors.numpy.load(artifacts.files(artifacts.newest_checkpoint())[VARIABLES])
        return np.concatenate([values[x].ravel() for x in sorted(values) if x.startswith("q/")])

    first = run(tiny_spec())
    before = weights(first)
    changes = ["--set", "stop.env_steps=600", "--set", "agent.learning_rate=1e-30"]
    assert (
        "agent.gamma: cannot change"
        in site.cli("resume", "tiny", *changes, "--set", "agent.gamma=1", code=1).stderr
    )
    resumed = site.json("resume", "tiny", "--inline", *changes, "--set", "agent.epsilon=0")
    assert resumed["progress"]["updates"] > first["progress"]["updates"]
    assert weights(resumed) == pytest.approx(before, abs=1e-9)

    source = {"experiment": "tiny", "checkpoint": "latest"}
    tuned = run({"name": "tuned", "initial_weights": source, "stop": {"updates": 1}})
    assert tuned["spec"]["initial_weights"]["updates"] == resumed["progress"]["updates"]
    assert tuned["spec"]["agent"]["network"]["hidden"] == [16]

    options = ["--baseline", "rules:contrary", "--set", "env.max_episode_steps=8"]
    report = site.json("evaluate", "tuned", "--checkpoint", "latest", *options)
    assert report["differences"]["baseline"]["return"] == {"mean": 8, "low": 8, "high": 8}
