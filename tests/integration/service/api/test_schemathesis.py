"""Requests generated from the OpenAPI document meet no 5xx, and no reply outside the schema."""

import shutil
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import pytest

from replayforge import Client
from replayforge.service.api.server import serving
from replayforge.service.controller import folder_controller
from replayforge.service.lifecycle.records import now
from replayforge.service.settings import Settings

TOKEN = "a-test-token"
STORED = Path(__file__).parents[3] / "stored" / "format-1" / "data"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "use_after_free",
    "ensure_resource_availability",
    "ignored_auth",
]


@pytest.fixture
def url(request, site, redis_url):
    """A controller that reconciles, but admits nothing, so that no generated spec gets a worker."""
    if data := getattr(request, "param", None):
        shutil.copytree(data, site.data)
    settings = Settings(
        data_dir=site.data, redis_url=redis_url, allowed_modules="workers", allow_code=True
    )
    is_over = threading.Event()
    with (
        folder_controller(settings, admits_since=now() + timedelta(days=1)) as controller,
        serving(controller.context, TOKEN) as url,
    ):

        def reconcile():
            while not is_over.wait(1):
                controller.run_pass()

        thread = threading.Thread(target=reconcile)
        thread.start()
        yield url
        is_over.set()
        thread.join()


def fuzz(folder, url, *options, examples=25, **parameters):
    config = folder / "schemathesis.toml"
    config.write_text("[parameters]\n" + "".join(f'{k} = "{v}"\n' for k, v in parameters.items()))
    command = [Path(sys.executable).with_name("schemathesis"), "--config-file", config, "run"]
    command += [f"{url}/openapi.json", "--header", f"Authorization: Bearer {TOKEN}"]
    command += ["--checks", ",".join(CHECKS), "--seed", "1", "--max-examples", str(examples)]
    command += ["--generation-database", "none", "--suppress-health-check", "all"]
    command += ["--request-timeout", "120", "--no-shrink", "--continue-on-failure", *options]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    print(result.stdout)
    assert result.returncode == 0, result.stderr


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("phases", "examples"),
    [
        pytest.param("examples,fuzzing,stateful", 10, marks=pytest.mark.reliability),
        pytest.param("examples,fuzzing,stateful", 25, marks=pytest.mark.exhaustive),
        pytest.param("coverage", 25, marks=pytest.mark.exhaustive),  # each bound of each option
    ],
)
def test_every_route(tmp_path, site, url, phases, examples):
    # Following the logs of an experiment that stays queued would never end.
    fuzz(tmp_path, url, "--phases", phases, examples=examples, follow="false")
    with Client(url, TOKEN) as client:
        assert not any(experiment["workers"] for experiment in client.experiments())
    assert not list(site.data.glob("workers/*"))


@pytest.mark.reliability
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("url", [STORED], ids=["stored"], indirect=True)
def test_the_routes_that_need_a_policy_or_a_dataset(tmp_path, url):
    with Client(url, TOKEN) as client:
        experiment_id, [dataset] = client.get("stored")["id"], client.datasets()
        assert client.export(experiment_id, tmp_path / "policy.zip")
    for paths, given in (("experiments/.id.($|/[^r])", experiment_id), ("datasets", dataset["id"])):
        options = "--include-path-regex", paths, "--exclude-method", "DELETE"
        fuzz(tmp_path, url, *options, "--phases", "examples,coverage,fuzzing", id=given)
