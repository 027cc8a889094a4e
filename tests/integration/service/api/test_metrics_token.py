"""Who is shown what at `/metrics`."""

import stat

import httpx
import pytest

from harness.site import tiny_spec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import State
from replayforge.service.api.server import serving_folder
from replayforge.service.controller import idle_context
from replayforge.service.host.data_folder import DataFolder
from replayforge.service.lifecycle.records import Progress, Record
from replayforge.service.metrics.incidents import incidents
from replayforge.service.settings import Settings

RUN = Record(
    spec=ExperimentSpec.model_validate(tiny_spec() | {"name": "secret-project"}),
    state=State.RUNNING,
    progress=Progress(eval_return=-98765.25),
)
PRIVATE = ["secret-project", "-98765.25", RUN.id, "replayforge_experiment_", "last_incident"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"))
    with idle_context(settings) as context, serving_folder(context):
        context.store.add(RUN)
        incidents.record_change(RUN, RUN.model_copy(update={"state": State.FAILED}))
        yield DataFolder(settings.data_dir)


def get(folder, path, token=None, **headers):
    if token is not None:
        headers["authorization"] = f"Bearer {token}".strip()
    # Plain HTTP, so `verify` only spares each call the loading of certificates.
    return httpx.get(folder.live_controller().url + path, headers=headers, verify=False)


@pytest.mark.parametrize("accept", ["text/plain", "application/openmetrics-text; version=1.0.0"])
def test_only_a_token_shows_single_experiments(folder, accept):
    def shown(token):
        text = get(folder, "/metrics", token, accept=accept).raise_for_status().text
        assert 'replayforge_experiments{state="running"} 1.0' in text
        return [mark for mark in PRIVATE if mark in text]

    assert shown(folder.token()) == shown(folder.metrics_token_file.read_text()) == PRIVATE
    assert shown(None) == []


@pytest.mark.parametrize("token", ["wrong", ""])
def test_a_wrong_token_is_refused(folder, token):
    reply = get(folder, "/metrics", token)
    assert reply.status_code == 401 and "metrics-token" in reply.json()["detail"]


def test_the_metrics_token_is_private_and_opens_nothing_else(folder):
    assert stat.S_IMODE(folder.metrics_token_file.stat().st_mode) == 0o600
    token = folder.metrics_token_file.read_text()
    paths = [path for path in get(folder, "/openapi.json").json()["paths"] if "/v1/" in path]
    assert {get(folder, path, token).status_code for path in paths} == {401}


def test_a_given_file_can_change_and_an_empty_one_opens_nothing(tmp_path):
    file, folder = tmp_path / "given", DataFolder(tmp_path / "data")
    file.write_text("first\n")
    settings = Settings(data_dir=folder.path, metrics_token_file=file)
    with idle_context(settings) as context, serving_folder(context):

        def accepted():
            tokens = ("first", "second", "")
            return [token for token in tokens if get(folder, "/metrics", token).is_success]

        assert accepted() == ["first"]
        file.write_text("second")
        assert accepted() == ["second"]
        file.write_text("")
        assert accepted() == []
