"""Damaged files of a finished run, damaged downloads, and misleading file extensions."""

import http.server
import shutil
import threading

import pytest

from harness.site import warnings_of
from replayforge import ApiError, Client, UnreachableError, load_policy
from replayforge.api_schema.status import State
from replayforge.cli import curves
from replayforge.policy.archive import WEIGHTS
from replayforge.protocol.artifacts import BEST_CHECKPOINT, Artifacts
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.stored.make import HERE

ID = "1dbb7dffb575"
BEST, LATEST = "policies/best.zip", "policies/latest.zip"
CHECKPOINT = "checkpoints/0000000000025-0000000000300.zip"
STEP = {"observation": [0.1, 0.5, 0.9], "action_mask": [1, 1, 1]}
DAMAGES = ["cut", "empty", "flipped", "missing"]


def damage(artifacts, name, how="cut"):
    content = bytearray(artifacts.read(name))
    content[len(content) // 2] ^= 1
    artifacts.write(name, content[: {"cut": len(content) // 2, "empty": 0}.get(how)])
    if how == "missing":
        artifacts.delete(name)


@pytest.fixture
def context(site):
    shutil.copytree(HERE / "format-1" / "data", site.data)
    site.environment["PYTHONPATH"] = str(HERE.parents[1])
    with idle_context(Settings(data_dir=site.data, allowed_modules="tests")) as context:
        yield context


@pytest.fixture
def artifacts(context):
    return Artifacts(context.settings.artifacts_location, ID)


@pytest.fixture
def client(context):
    with serving(context, "token") as url, Client(url, "token") as client:
        yield client


@pytest.mark.parametrize("how", DAMAGES)
def test_no_damaged_file_is_served_or_listed(client, artifacts, tmp_path, how):
    target = client.export(ID, tmp_path / "policy.zip")
    earlier = target.read_bytes()
    for choice, source in (("best", BEST_CHECKPOINT), ("latest", CHECKPOINT)):
        assert client.act(ID, **STEP, checkpoint=choice)
        damage(artifacts, artifacts.policy(choice), how)
        word = "missing" if how == "missing" else "damaged"
        cause = f"policies/{choice}.zip .* is {word}; `replayforge resume {ID} .* from {source}"
        with pytest.raises(ApiError, match=cause):
            client.export(ID, target, checkpoint=choice)
        with pytest.raises(ApiError, match=cause) as refusal:
            client.act(ID, **STEP, checkpoint=choice)
        assert refusal.value.status == 409
    assert target.read_bytes() == earlier
    with pytest.raises((ValueError, FileNotFoundError), match=BEST):
        load_policy(f"{artifacts.url}/experiments/{ID}/{BEST}")
    assert [item["kind"] for item in client.checkpoints(ID)] == ["best_checkpoint", "checkpoint"]
    for name in (BEST_CHECKPOINT, CHECKPOINT):
        damage(artifacts, name, how)
    assert client.checkpoints(ID) == []
    with pytest.raises(ApiError, match="restore it from a backup"):
        client.export(ID, target)
    assert client.resume(ID)["state"] == "succeeded"  # a real resume would lose all training


def test_a_cancelled_run_is_not_told_to_resume(client, context, artifacts):
    context.store.change(ID, lambda record: setattr(record, "state", State.CANCELLED))
    damage(artifacts, BEST)
    with pytest.raises(ApiError, match=f"initial_weights: {{experiment: '{ID}', checkpoint: best"):
        client.act(ID, **STEP)


def test_a_resume_gives_back_the_same_policies_and_trains_no_more(site, client, context, artifacts):
    def end_by_its_return(record):  # only the record shows that this limit was met
        stop = record.spec.stop.replace(env_steps=5000, mean_return=1000.0)
        record.spec = record.spec.replace(stop=stop)

    context.store.change(ID, end_by_its_return)
    before, weights = client.get(ID)["progress"], artifacts.files(BEST)[WEIGHTS]
    assert client.resume(ID)["state"] == "succeeded"
    for name in (BEST, LATEST, CHECKPOINT):
        damage(artifacts, name)

    resumed = site.json("resume", ID, "--inline")
    assert resumed["state"] == "succeeded"
    for field in ("env_steps", "updates", "best_eval_return", "final_return"):
        assert resumed["progress"][field] == pytest.approx(before[field], abs=1e-5)
    assert artifacts.files(BEST)[WEIGHTS] == artifacts.files(LATEST)[WEIGHTS] == weights
    rebuilt = [x["message"].split()[0] for x in client.events(ID) if x["reason"] == "file_rebuilt"]
    assert rebuilt == [LATEST, BEST]

    context.store.change(ID, lambda record: setattr(record, "state", State.SUSPENDED))
    client.resume(ID, stop={"env_steps": 400})
    assert context.store.get(ID).limit_met is None


@pytest.mark.reliability
def test_a_best_policy_that_cannot_be_rebuilt_is_not_replaced_in_silence(site, client, artifacts):
    for name in (BEST, BEST_CHECKPOINT):
        damage(artifacts, name, "missing")
    assert site.json("resume", ID, "--wait")["progress"]["updates"] == 25
    [warning] = warnings_of(client, ID)
    assert warning["reason"] == "best_policy_lost" and "0.6885" in warning["message"]

    damage(artifacts, BEST_CHECKPOINT, "flipped")
    damage(artifacts, LATEST, "flipped")
    site.cli("resume", ID, "--wait")
    assert len(client.checkpoints(ID)) == 4


@pytest.mark.parametrize("declares_length", [True, False])
def test_a_download_that_is_cut_short_leaves_the_file_alone(artifacts, tmp_path, declares_length):
    content = artifacts.read(BEST)

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            if declares_length:
                self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content[:-1000])

    (folder := tmp_path / "out").mkdir()
    (target := folder / "policy.zip").write_bytes(b"earlier")
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request).start()
        url = f"http://127.0.0.1:{proxy.server_port}"
        with Client(url) as client, pytest.raises(UnreachableError):
            client.export(ID, target)
    assert {path: path.read_bytes() for path in folder.iterdir()} == {target: b"earlier"}


def test_no_file_is_saved_under_the_extension_of_another_format(client, tmp_path):
    (folder := tmp_path / "out").mkdir()
    for name in ("p.onnx", "p.ONNX", "p.tflite", "p.h5", "p.pt", "p.json", "p.tar.gz", "p.png"):
        with pytest.raises(ValueError, match="saved as a zip, not as"):
            client.export(ID, folder / name)
    for name, tensorboard in (("c.xlsx", False), ("c.tsv", False), ("c.csv", True)):
        with pytest.raises(ValueError, match="not as"):
            curves.save([ID], folder / name, tensorboard, as_json=False)
    assert list(folder.iterdir()) == []
    for name in ("p", "p.ZIP", "p.v2", "gamma-0.9", "p.onnx.zip"):
        assert load_policy(client.export(ID, folder / name))
