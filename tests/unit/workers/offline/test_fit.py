"""The error messages for a dataset that does not fit its environment."""

import json

import numpy as np
import pytest

from replayforge.datasets.ingest import ingest
from replayforge.workers.offline.datasets import load_datasets
from replayforge.workers.runtime.errors import DatasetMismatch
from tests.support.dataset_samples import collect, joined, npz


def put(array, value):
    array = array.astype(float)
    array[3] = value
    return array


@pytest.mark.parametrize(
    ("env_id", "name", "change", "cause"),
    [
        ("CartPole-v1", "observations", lambda a: a[:, :3], r"shape \(30, 3\), but .* \(30, 4\)"),
        ("CartPole-v1", "observations", lambda a: put(a, np.nan), "holds NaN"),
        ("CartPole-v1", "observations", lambda a: put(a, 1e60), "too large for float32"),
        ("CartPole-v1", "actions", lambda a: np.eye(2)[a], r"shape \(30, 2\), but .* \(30,\)"),
        ("CartPole-v1", "actions", lambda a: put(a, 2), "holds 2, but .* from 0 to 1"),
        ("CartPole-v1", "actions", lambda a: put(a, 0.5), "holds 0.5, but should hold whole"),
        ("CartPole-v1", "actions", None, r"is missing, and should have shape \(30,\)"),
        ("CartPole-v1", "rewards", lambda a: put(a, np.inf), "holds NaN, infinity"),
        ("CartPole-v1", "rewards", None, "is missing"),
        ("CartPole-v1", "terminations", None, "is missing"),
        ("Pendulum-v1", "actions", lambda a: put(a, np.nan), "holds NaN"),
        ("Taxi-v4", "observations", lambda a: put(a, 500), "holds 500, which is outside"),
        ("Taxi-v4", "action_masks", lambda a: a[:, :5], r"shape \(5,\), but needs \(6,\)"),
        ("Taxi-v4", "actions", lambda a: a * 0 + 5, "holds 5 at step 1 .* action_masks forbids"),
        ("MemoryChain", "observations/action_mask", None, "is missing"),
    ],
)
def test_the_message_names_the_field_and_the_array(tmp_path, env_id, name, change, cause):
    sample = collect(env_id)
    table = sample.table()
    for key in table.keys() & {name, f"next_{name}"}:
        array = table.pop(key)
        if change:
            table[key] = change(array)
    with pytest.raises(DatasetMismatch, match=rf"^data.offline \(dataset \w+\): {name} .*{cause}"):
        sample.load(npz(tmp_path, table), "offline")


def test_a_dataset_needs_a_step(tmp_path):
    table = {"observations": np.zeros((1, 4)), "actions": [0], "rewards": [1], "terminals": [0]}
    with pytest.raises(DatasetMismatch, match="the dataset has no step"):
        collect("CartPole-v1").load(npz(tmp_path, table))


def test_an_agent_that_reads_no_rewards_needs_none(tmp_path, monkeypatch):
    sample = collect("CartPole-v1")
    monkeypatch.setattr(type(sample.spec.agent), "uses_rewards", False)
    table = {name: sample.table()[name] for name in ("observations", "actions")}
    rows = joined(sample.load(npz(tmp_path, table)).demonstrations)
    assert (len(rows["reward"]), rows["reward"].any()) == (30, False)


def test_actions_past_their_bounds_are_clipped_and_counted(tmp_path):
    sample = collect("Pendulum-v1", steps=6)
    table = sample.table() | {"actions": np.array([-2, 2, 2 + 1e-9, 1, 2.5, -30])}
    datasets = sample.load(npz(tmp_path, table))
    assert joined(datasets.demonstrations)["action"][1:, 0].tolist() == [-1, 1, 1, 0.5, 1, -1]
    [warning] = datasets.warnings
    assert warning.reason == "dataset_actions_clipped"
    assert "2 of 6 actions" in warning.message


def test_missing_masks_allow_all_with_a_warning(tmp_path):
    sample = collect("Taxi-v4")
    table = {name: array for name, array in sample.table().items() if "masks" not in name}
    datasets = sample.load(npz(tmp_path, table))
    assert joined(datasets.demonstrations)["action_mask"].all()
    assert [warning.reason for warning in datasets.warnings] == ["dataset_without_masks"]


def test_lost_files_and_later_formats_are_named(tmp_path):
    sample = collect("CartPole-v1")
    sample.spec = sample.spec.replace_at("data.offline", "some")
    with pytest.raises(DatasetMismatch, match="files are missing"):
        load_datasets(str(tmp_path), sample.spec, sample.environment)
    ingest(npz(tmp_path, sample.table()), str(tmp_path), "some")
    (tmp_path / "datasets/some/manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(DatasetMismatch, match="stored in format 2"):
        load_datasets(str(tmp_path), sample.spec, sample.environment)
