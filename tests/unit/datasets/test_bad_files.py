"""A bad file is refused with the cause. It runs no code, and leaves nothing behind."""

import io
import json
import sys
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image

from replayforge.datasets.ingest import ingest
from tests.support.bad_datasets import HDF5_TRICKS, LIMIT, refusal
from tests.support.dataset_samples import collect, npz, zipped


@pytest.fixture
def folder(tmp_path):
    return collect("CartPole-v1", steps=80).minari(tmp_path / "cart-v0")


def edit_metadata(folder, edit):
    path = folder / "data" / "metadata.json"
    path.write_text(json.dumps(edit(json.loads(path.read_text()))))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rewards": np.zeros(29)}, "rewards has shape (29,), but should have 30 entries"),
        ({"rewards": np.zeros((30, 2))}, "shape (30, 2), but should have shape (30,)"),
        ({"rewards": np.float32(1)}, "rewards has shape ()"),
        ({"actions": np.array(["left"] * 30)}, "actions should hold numbers"),
        ({"terminations": np.full(30, 0.99)}, "0 and 1 alone, but entry 0 is 0.99"),
        ({"next_observations": np.zeros((30, 3))}, "(30, 3), but should have shape (30, 4)"),
        ({"observations": np.zeros((0, 4))}, "holds no step"),
        ({"observations/more": np.zeros(30)}, "next_observations/more is missing"),
        ({"observations": np.zeros((30, 10_000))}, "unpacks to 24"),
    ],
)
def test_a_malformed_npz(tmp_path, change, cause):
    assert cause in refusal(npz(tmp_path, collect("CartPole-v1").table() | change, True))


def test_an_npz_with_other_names_lists_them(tmp_path):
    assert "it holds x, u" in refusal(npz(tmp_path, {"x": [1], "u": [1]}))


def test_nothing_is_unpickled(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    assert "pickled" in refusal(npz(tmp_path, {"observations": np.array([Toucher()])}))
    assert not (tmp_path / "touched").exists()


def test_a_header_is_charged_before_its_array_is_made(tmp_path):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (10**13, 4)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("observations.npy", header.getvalue())
    assert f"the limit is {LIMIT}" in refusal(tmp_path / "huge.npz")


def test_compression_without_a_bound_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("observations.npy", b"")
    assert "other than Deflate" in refusal(tmp_path / "a.npz")


@pytest.mark.parametrize("kind", ["npz", "minari"])
def test_a_cut_or_corrupt_file(tmp_path, folder, kind):
    path = zipped(folder) if kind == "minari" else npz(tmp_path, {"observations": np.ones(999)})
    content = path.read_bytes()
    middle = len(content) // 2
    path.write_bytes(content[:middle])
    assert "not a whole" in refusal(path)
    path.write_bytes(content[:middle] + b"wrong" + content[middle + 5 :])
    assert "damaged" in refusal(path)


def test_a_members_name_is_never_a_path(tmp_path, folder):
    with zipfile.ZipFile(tmp_path / "up.zip", "w") as archive:
        for file in (folder / "data").iterdir():
            archive.writestr(f"{'../' * 20}{tmp_path}/out/{file.name}", file.read_bytes())
    assert ingest(tmp_path / "up.zip", str(tmp_path / "artifacts"), "up").steps == 80
    assert not (tmp_path / "out").exists()


def test_an_env_spec_is_never_built(tmp_path, folder, monkeypatch):
    (tmp_path / "named_by_upload.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    env_spec = {"id": "A-v0", "entry_point": "named_by_upload:A", "additional_wrappers": []}
    edit_metadata(folder, lambda metadata: metadata | {"env_spec": json.dumps(env_spec)})
    assert ingest(zipped(folder), str(tmp_path / "artifacts"), "whole").steps == 80
    edit_metadata(folder, lambda metadata: {k: v for k, v in metadata.items() if "space" not in k})
    assert "has no observation_space" in refusal(zipped(folder))
    assert "named_by_upload" not in sys.modules


@pytest.mark.parametrize("cause", HDF5_TRICKS)
def test_hdf5_reaches_no_other_file_and_unpacks_within_the_limit(tmp_path, folder, cause):
    with h5py.File(folder / "data" / "main_data.hdf5", "a") as file:
        HDF5_TRICKS[cause](file["episode_1"].create_group("infos"), str(tmp_path / "other"))
    assert cause in refusal(zipped(folder))


def test_a_jpeg_is_measured_before_it_is_decoded(folder):
    space = {"type": "Box", "dtype": "uint8", "shape": [32, 32], "low": [[0] * 32] * 32}
    space |= {"high": [[255] * 32] * 32}
    edit_metadata(folder, lambda metadata: metadata | {"observation_space": json.dumps(space)})
    jpeg = io.BytesIO()
    Image.new("L", (2000, 2000)).save(jpeg, "JPEG")
    with h5py.File(folder / "data" / "main_data.hdf5", "a") as file:
        del file["episode_0/observations"]
        file["episode_0/observations"] = np.frombuffer(jpeg.getvalue(), np.uint8)[None]
    assert "a frame of 2000 by 2000" in refusal(zipped(folder))


def test_a_fault_in_a_late_episode_takes_back_the_parts_before_it(folder, monkeypatch):
    monkeypatch.setattr("replayforge.datasets.writer.PART_BYTES", 1)
    with h5py.File(folder / "data" / "main_data.hdf5", "a") as file:
        file["episode_2/observations"].resize(1, axis=0)
    assert "episode_2/observations has shape (1, 4)" in refusal(zipped(folder))


def test_a_zip_holds_one_dataset(tmp_path):
    sample = collect("CartPole-v1")
    for name in ("a-v0", "b-v0"):
        sample.minari(tmp_path / "both" / name)
    assert "2 Minari datasets" in refusal(zipped(tmp_path / "both"))
