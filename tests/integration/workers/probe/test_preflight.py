"""`validate` judges memory, datasets and initial weights as a run does."""

import json
import os
import shutil

import pytest

from replayforge import Client
from replayforge.cli import validation
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.settings import Settings
from tests.stored.make import HERE, SPEC
from tests.support.dataset_samples import collect, npz

HUGE = [8192] * 16
ENCODER = "harness.memory_cases:encoder"
TOKEN = "a-test-token"


@pytest.fixture
def validate(tmp_path, monkeypatch, capfd):
    """In this process, with settings that last for one call."""

    def call(document, **settings):
        settings = {"data_dir": tmp_path / "data"} | settings
        named = {f"REPLAYFORGE_{name.upper()}": str(value) for name, value in settings.items()}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", os.environ | named)
            validation.validate(document, spec_only=False, as_json=True)
        return json.loads(capfd.readouterr().out)

    return call


def cartpole(agent="dqn", **network):
    return {
        "env": {"id": "CartPole-v1"},
        "agent": {"type": agent, "network": network},
        "stop": {"env_steps": 5000},
    }


@pytest.mark.parametrize(
    "document",
    [
        cartpole(hidden=HUGE),
        # Building these would fail on the import.
        cartpole(hidden=HUGE, encoder={"import": "absent:Encoder"}),
        cartpole("absent.algorithm", hidden=HUGE),
    ],
)
def test_layers_that_cannot_fit_are_refused_before_anything_is_built(validate, document):
    with pytest.raises(ValueError, match=r"^The networks .* allows 8\.0 GiB.* agent\.network"):
        validate(document, memory_bytes="8GiB")


def test_a_run_refuses_them_too(site):
    site.environment["REPLAYFORGE_MEMORY_BYTES"] = "8GiB"
    document = cartpole(hidden=HUGE, encoder={"import": "absent:Encoder"})
    failed = site.json("run", site.spec_file(document), code=1)
    assert failed["reason"] == "insufficient_memory"
    assert failed["message"].startswith("The networks and their batches take ")
    assert [worker["role"] for worker in failed["workers"]] == ["probe"]


def test_a_users_own_layer_is_refused_before_it_is_allocated(validate):
    encoder = {"import": ENCODER, "kwargs": {"widths": [8, 10**12]}}
    with pytest.raises(ValueError, match=r"networks are too large.* allows 8\.0 GiB"):
        validate(cartpole(encoder=encoder), memory_bytes="8GiB")


def test_a_users_own_layers_count_as_much_as_ours(validate):
    documents = (
        cartpole(hidden=[96, 64, 32], normalize_observations=False),
        cartpole(hidden=[32], encoder={"import": ENCODER, "kwargs": {"widths": [96, 64]}}),
    )
    for document in documents:
        document["agent"]["reward_scale"] = 1  # only a measurement counts its two variables
    ours, own = map(validate, documents)
    assert own["weights"] == ours["weights"] == {"q": 5 * 96 + 97 * 64 + 65 * 32 + 33 * 2}
    for part in ("network_bytes", "learner_bytes", "redis_bytes"):
        assert own["memory"][part] == ours["memory"][part]


def test_datasets_are_judged_by_their_files_or_else_by_their_shapes(validate, tmp_path):
    good = collect("CartPole-v1").table()
    tables = {
        "good": good,
        "narrow": good | {x: good[x][:, :3] for x in ("observations", "next_observations")},
        "illegal": good | {"actions": good["actions"] + 7},
    }

    def learning_from(name):
        return cartpole(hidden=[8]) | {"data": {"demonstrations": name}}

    settings = Settings(data_dir=tmp_path / "data")
    with idle_context(settings) as context, serving(context, TOKEN) as url:
        with Client(url, TOKEN) as client:
            for name, table in tables.items():
                client.upload_dataset(npz(tmp_path, table), name=name)
        remote = {"url": url, "token": TOKEN, "data_dir": tmp_path / "elsewhere"}
        with pytest.raises(ValueError, match=r"observations has shape \(30, 3\)"):
            validate(learning_from("narrow"), **remote)
        datasets, memory = validate(learning_from("illegal"), **remote)["not_checked"]
        assert "datasets' values" in datasets and "memory of the workers" in memory
        with pytest.raises(ValueError, match=r"actions holds [78]"):
            validate(learning_from("illegal"), **remote, artifacts_url=settings.artifacts_location)

    with pytest.raises(ValueError, match=r"data\.demonstrations .* actions holds [78]"):
        validate(learning_from("illegal"))
    assert validate(learning_from("good"))["not_checked"] == []


def test_initial_weights_must_fit_the_networks(validate, tmp_path):
    shutil.copytree(HERE / "format-1" / "data", tmp_path / "data")
    document = SPEC | {"data": {}, "initial_weights": {"experiment": "stored"}}
    assert validate(document)["not_checked"] == []
    with pytest.raises(ValueError, match=r"initial_weights: .* does not fit the network"):
        validate(document | {"agent": SPEC["agent"] | {"distribution": {"atoms": 7}}})
