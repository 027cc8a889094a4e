"""Sweeps from the command line."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from PIL import Image

from harness.site import tiny_spec, until
from replayforge import Client
from replayforge.service.api.server import serving_folder
from replayforge.service.controller import own_controller
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.settings import Settings
from tests.support.idle_backend import Idle


def test_a_sweep_keeps_to_its_cap_lets_others_pass_and_is_cancelled_as_one(site, redis_url):
    settings = Settings(
        data_dir=site.data, redis_url=redis_url, allowed_modules="workers", cores=64
    )
    with (
        own_controller(settings, Idle) as controller,
        serving_folder(controller.context) as url,
        Client(url, DataFolder(site.data).token()) as client,
    ):

        def reconcile_until(condition):
            until(lambda: controller.run_pass() and condition())

        request = {"base": tiny_spec(), "seeds": [0, 1, 2, 3], "max_concurrent": 2}
        runs = client.submit_sweep(request)["experiments"]
        other = client.submit(tiny_spec())["id"]
        reconcile_until(lambda: client.get(other)["state"] == "starting")
        reasons = [client.get(id_)["reason"] for id_ in runs]
        assert reasons == ["probing"] * 2 + ["waiting_for_sweep"] * 2

        client.cancel(runs[0])
        reconcile_until(lambda: client.get(runs[2])["state"] == "starting")
        command = site.start("sweep", "cancel", "tiny-sweep", "--json")
        reconcile_until(lambda: command.poll() is not None)
        assert json.loads(site.finish(command).stdout)["states"] == {"cancelled": 4}
        assert client.get(runs[3])["workers"] == []
        assert client.get(other)["state"] == "starting"
        controller.settle([client.cancel(other)["id"]])


@pytest.mark.reliability
def test_a_real_sweep_finds_the_setting_that_learns_and_is_drawn(site):
    base = tiny_spec() | {"name": "=$x$", "evaluation": {"every_env_steps": 200, "episodes": 20}}
    sweep = {"base": base, "grid": {"agent.learning_rate": [1e-9, 0.02]}, "seeds": [0, 1]}
    best, _ = site.json("sweep", "run", site.spec_file(sweep))["summary"]
    assert (best["values"], best["iqm"]) == ({"agent.learning_rate": 0.02}, 5)

    site.cli("plot", "=$x$-sweep", "-o", "curves.svg")
    assert "learning_rate=0.02 (2 seeds)" in (site.root / "curves.svg").read_text()
    assert ElementTree.parse(site.root / "curves.svg").getroot().tag.endswith("svg")
    site.cli("plot", best["experiments"][0], "--curve", "loss")
    assert Image.open(site.root / "curves.png").format == "PNG"
    site.cli("curves", "=$x$-sweep")
    rows = list(csv.DictReader(io.StringIO((site.root / "curves.csv").read_text())))
    assert len({row["experiment"] for row in rows}) == 4
    assert all(row["name"].startswith("'=") for row in rows)
