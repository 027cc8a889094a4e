"""Data folders that earlier releases wrote still open, serve and resume."""

import csv
import json
import shutil

import pytest

from harness import CHECKOUT
from harness.site import warnings_of
from tests.stored.make import HERE, values_of
from tests.stored.make_suspended import PLUGIN, outputs_of, resume_briefly


def restore(site, folder):
    """Copies a stored data folder into the site, and returns what its release reported."""
    shutil.copytree(HERE / folder / "data", site.data)
    return json.loads((HERE / folder / "facts.json").read_text())


@pytest.mark.parametrize("folder", ["format-1"])
def test_a_finished_run_exports_its_policy_and_trains_on(site, folder):
    facts = restore(site, folder)
    site.environment["PYTHONPATH"] = str(CHECKOUT)

    assert site.json("status", "stored")["progress"].items() >= facts["progress"].items()
    assert site.json("sweep", "status", "stored-sweep")["states"] == {"queued": 2}
    site.cli("export", "stored", "-o", "policy.zip")
    assert values_of(site.root / "policy.zip") == pytest.approx(facts["values"], abs=1e-5)

    resumed = site.json("resume", "stored", "--inline", "--set", "stop.env_steps=400")
    assert resumed["state"] == "succeeded" and resumed["progress"]["env_steps"] == 400
    assert f"ready at update {facts['progress']['updates']}," in site.cli("logs", "stored").stdout
    site.cli("curves", "stored")
    rows = csv.DictReader((site.root / "curves.csv").read_text().splitlines())
    sizes = [float(row["replay_size"]) for row in rows if row["replay_size"]]
    assert sizes[-1] == 400  # replay still holds the 300 stored steps


@pytest.mark.parametrize("folder", ["format-1-suspended"])
def test_suspended_runs_of_a_built_in_agent_and_a_plugin_serve_and_resume(site, folder):
    facts = restore(site, folder)
    site.environment["PYTHONPATH"] = str(PLUGIN)
    _, client = site.serve(cores=4)

    for name, stored in facts.items():
        run = client.get(name)
        assert run["state"] == "suspended"
        assert holds(run["spec"], stored["spec"]) and holds(run["progress"], stored["progress"])
        assert len(client.metrics(name)) == stored["curve_points"]
        assert outputs_of(client, name, "best") == pytest.approx(stored["best_outputs"], abs=1e-5)

    for name, run in resume_briefly(client).items():
        before = facts[name]["progress"]
        assert run["state"] == "succeeded", run["message"]
        assert run["progress"]["env_steps"] == before["env_steps"] + 10
        assert run["progress"]["updates"] == before["updates"] + 5
        assert run["progress"]["replay_size"] > 200  # replay still holds the stored steps
        assert warnings_of(client, name) == []
        # Five updates on other samples change little. Misplaced weights would change much.
        expected = facts[name]["resumed_outputs"]
        assert outputs_of(client, name, "latest") == pytest.approx(expected, abs=0.1)


def holds(document, stored):
    """Whether a document has all that was stored. A later release may add fields."""
    if not isinstance(stored, dict):
        return document == stored
    return all(holds(document[key], value) for key, value in stored.items())
