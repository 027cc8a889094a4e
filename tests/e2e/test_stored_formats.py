"""What each release stored still opens, acts and resumes."""

import json
import shutil

import pytest

from tests.stored.make import HERE, values_of


@pytest.mark.parametrize("version", ["format-1"])
def test_a_stored_data_folder_is_whole(site, version):
    shutil.copytree(HERE / version / "data", site.data)
    facts = json.loads((HERE / version / "facts.json").read_text())
    site.environment["PYTHONPATH"] = str(HERE.parents[1])

    assert site.json("status", "stored")["progress"].items() >= facts["progress"].items()
    assert site.json("sweep", "status", "stored-sweep")["states"] == {"queued": 2}
    site.cli("export", "stored", "-o", "policy.zip")
    assert values_of(site.root / "policy.zip") == pytest.approx(facts["values"], abs=1e-5)

    resumed = site.json("resume", "stored", "--inline", "--set", "stop.env_steps=400")
    assert resumed["state"] == "succeeded" and resumed["progress"]["env_steps"] == 400
    assert f"ready at update {facts['progress']['updates']}," in site.cli("logs", "stored").stdout
    site.cli("curves", "stored")
    header, *rows = (
        line.split(",") for line in (site.root / "curves.csv").read_text().splitlines()
    )
    sizes = [float(size) for row in rows if (size := row[header.index("replay_size")])]
    assert sizes[-1] == 400  # so it has the replay from before
