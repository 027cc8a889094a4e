"""Submitting a run from stored weights, and resuming with changes, with no reconciler."""

import hashlib
import shutil

import pytest

from replayforge import ApiError
from replayforge.api_schema.status import State
from replayforge.cli.connection import private_client
from replayforge.protocol import initial_weights
from replayforge.protocol.artifacts import BEST_CHECKPOINT, VARIABLES, Artifacts
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.stored.make import HERE

SOURCE = "9e8fffbb6e5d"  # named sac, and stored with the first release's defaults
SPEC = {
    "env": {"id": "Pendulum-v1"},
    "agent": {"type": "sac"},
    "initial_weights": {"experiment": "sac", "checkpoint": "latest"},
    "stop": {"env_steps": 5000},
}


@pytest.fixture
def context(tmp_path):
    shutil.copytree(HERE / "format-1-suspended" / "data", tmp_path / "data")
    with idle_context(Settings(data_dir=tmp_path / "data")) as context:
        yield context


@pytest.fixture
def client(context):
    with private_client(context) as client:
        yield client


def files_of(context, experiment_id):
    return Artifacts(context.settings.artifacts_location, experiment_id)


def test_a_submission_pins_and_copies_its_checkpoint_and_follows_its_source(context, client):
    source = files_of(context, SOURCE)
    weights = source.files(trained_on_from := source.newest_checkpoint())[VARIABLES]
    pin = {"updates": 2334, "sha256": hashlib.sha256(weights).hexdigest()}
    dry = client.submit(SPEC, dry_run=True)["spec"]
    run = client.submit(SPEC, idempotency_key="once")
    sweep = client.submit_sweep({"base": SPEC, "seeds": [1, 2]})
    assert dry == run["spec"]

    source.write("checkpoints/0000000009999-0000000009999.zip", source.read(BEST_CHECKPOINT))
    assert client.submit(SPEC, idempotency_key="once")["id"] == run["id"]
    source.delete(trained_on_from)
    clone = client.submit(context.store.get(run["id"]).resubmission())
    client.delete(SOURCE)
    ids = [run["id"], clone["id"], *sweep["experiments"]]
    for id_ in ids:
        spec = client.get(id_)["spec"]
        assert spec["initial_weights"] == {"experiment": SOURCE, "checkpoint": "latest"} | pin
        assert files_of(context, id_).files(initial_weights.COPY)[VARIABLES] == weights
        agent, network = spec["agent"], spec["agent"]["network"]
        assert (agent["reward_scale"], network["normalize_observations"]) == (1, False)
        assert network["hidden"] == [3, 3]
    copies = context.settings.data_dir.glob(f"artifacts/experiments/*/{initial_weights.COPY}")
    assert {path.parents[1].name for path in copies} == set(ids)  # the repeat left none

    context.store.change(run["id"], lambda record: setattr(record, "state", State.FAILED))
    assert client.resume(run["id"])["state"] == "queued"


def test_a_refused_submission_leaves_no_copy(context, client):
    with pytest.raises(ApiError, match="no dataset has"):
        client.submit(SPEC | {"data": {"demonstrations": "unknown"}})
    assert not list(context.settings.data_dir.rglob("initial_weights"))


def test_a_resume_stores_new_rates_and_refuses_other_changes(context, client):
    before = client.get(SOURCE)["spec"]
    with pytest.raises(ApiError) as refusal:
        client.resume(SOURCE, agent={"learning_rate": 0.5, "gamma": 0.5})
    assert (refusal.value.status, refusal.value.errors[0]["field"]) == (422, "agent.gamma")
    assert client.get(SOURCE)["spec"] == before

    changes = {"learning_rate": 0.5, "target_entropy": -3}
    assert client.resume(SOURCE, agent=changes)["spec"] == before | {
        "agent": before["agent"] | changes
    }

    context.store.change(SOURCE, lambda record: setattr(record, "state", State.SUCCEEDED))
    with pytest.raises(ApiError, match="has met its limit"):
        client.resume(SOURCE, agent={"learning_rate": 0.1})
