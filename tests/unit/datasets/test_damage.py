"""A stored file that is damaged or missing is named, and never read as good."""

import json
import shutil

import numpy as np
import pytest

from replayforge.datasets import writer
from replayforge.datasets.ingest import ingest
from replayforge.datasets.stored import StoredDataset, UnreadableDataset
from replayforge.workers.offline.datasets import load_datasets
from replayforge.workers.runtime.errors import DatasetMismatch
from tests.stored.make import HERE
from tests.support.dataset_samples import collect, npz

PARTS = [f"0000{index}.safetensors.zst" for index in range(3)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "PART_BYTES", 1)
    table = collect("CartPole-v1", {"max_episode_steps": 4}, steps=12).table()
    ingest(npz(tmp_path, table), str(tmp_path), "some")
    return tmp_path / "datasets" / "some"


@pytest.fixture
def old_folder(tmp_path):
    """Its manifest has no checksums."""
    [stored] = (HERE / "format-1/data/artifacts/datasets").iterdir()
    return shutil.copytree(stored, tmp_path / "datasets" / "old")


def read(folder):
    parts = StoredDataset(str(folder.parents[1]), folder.name).parts()
    return [{name: column.tolist() for name, column in part.items()} for part in parts]


def flips(content):
    """Every bit of a Zstandard frame's header, and 100 others."""
    others = np.random.default_rng(0).integers(8 * len(content), size=100)
    for index, bit in (divmod(int(place), 8) for place in [*range(32, 80), *others]):
        yield content[:index] + bytes([content[index] ^ 1 << bit]) + content[index + 1 :]


@pytest.mark.parametrize("field", ["offline", "demonstrations", "examples"])
@pytest.mark.parametrize("name", ["manifest.json", PARTS[1]])
def test_a_run_names_the_dataset_and_the_file_and_is_not_retried(tmp_path, folder, field, name):
    sample, content = collect("CartPole-v1"), (folder / name).read_bytes()
    sample.spec = sample.spec.replace_at(f"data.{field}", "some")
    for damaged in (content[: len(content) // 2], b"", (folder / PARTS[0]).read_bytes(), None):
        (folder / name).unlink() if damaged is None else (folder / name).write_bytes(damaged)
        cause = rf"^data.{field} \(dataset some\): .*datasets/some/{name}"
        with pytest.raises(DatasetMismatch, match=cause) as caught:
            load_datasets(str(tmp_path), sample.spec, sample.environment)
        assert not caught.value.retry


@pytest.mark.parametrize("name", ["manifest.json", PARTS[2]])
def test_a_flipped_bit_is_found(folder, name):
    for damaged in flips((folder / name).read_bytes()):
        (folder / name).write_bytes(damaged)
        with pytest.raises(UnreadableDataset, match=name):
            read(folder)


def test_without_checksums_a_part_is_whole_or_named(old_folder):
    whole, content = read(old_folder), (old_folder / PARTS[0]).read_bytes()
    for damaged in (*flips(content), content[:-1], content[:-4], content + b"\0"):
        (old_folder / PARTS[0]).write_bytes(damaged)
        try:
            assert read(old_folder) == whole  # a frame has a few bits that mean nothing
        except UnreadableDataset as error:
            assert PARTS[0] in str(error)


def test_without_checksums_a_manifest_must_count_every_part(old_folder):
    manifest = old_folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"parts": 0}))
    with pytest.raises(UnreadableDataset, match=r"manifest\.json does not match the parts"):
        read(old_folder)
