"""Files differ in ordinary ways, and still give the same rows."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayforge.datasets import writer
from tests.support.dataset_samples import (
    assert_same_rows,
    collect,
    joined,
    npz,
    steps_of,
    without,
    zipped,
)


def as_d4rl(table):
    flags = {"terminals": table["terminations"]}
    flags["timeouts"] = table["truncations"] * (table["terminations"] == 0)
    return without(table, "terminations", "truncations") | flags


def changed(table, prefixes, change):
    return table | {name: change(a) for name, a in table.items() if name.startswith(prefixes)}


FLAGS = ("term", "trunc", "time")
EXTRAS = {"infos/qpos": np.zeros((3, 2)), "notes": np.array([{}, None]), "author": np.array("me")}
VARIANTS = {
    "float64": lambda t: changed(t, "", lambda a: a.astype(float) if a.dtype.kind in "iuf" else a),
    "numbers as flags": lambda t: changed(t, FLAGS, lambda a: a.astype(np.float32)),
    "trailing axis": lambda t: changed(t, ("actions", "rewards", *FLAGS), lambda a: a[..., None]),
    "no trailing axis": lambda t: changed(t, "actions", lambda a: a.reshape(squeezed(a.shape))),
    "big-endian": lambda t: changed(t, "", lambda a: a.astype(a.dtype.newbyteorder(">"))),
    "column order": lambda t: changed(t, "", np.asfortranarray),
    "d4rl": as_d4rl,
    "no truncations": lambda t: without(t, "truncations", "timeouts"),
    "extras": lambda t: t | EXTRAS,
}


def squeezed(shape):
    return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape


@settings(max_examples=40)
@given(
    observations=st.sampled_from(["vector", "nested"]),
    actions=st.sampled_from([{"masked": True}, {}, {"actions": "continuous"}]),
    steps=st.integers(1, 50),
    seed=st.integers(0, 2**16),
    variants=st.sets(st.sampled_from(list(VARIANTS))),
    part_bytes=st.sampled_from([1, 500, writer.PART_BYTES]),
    compressed=st.booleans(),
)
def test_rows_survive_any_mix_of_variants(
    tmp_path_factory, observations, actions, steps, seed, variants, part_bytes, compressed
):
    sample = collect("Shapes", {"observations": observations} | actions, steps, seed)
    table = sample.table()
    for name, vary in VARIANTS.items():
        table = vary(table) if name in variants else table
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "PART_BYTES", part_bytes)
        datasets = sample.load(npz(tmp_path_factory.mktemp("variant"), table, compressed))
    assert_same_rows(joined(datasets.demonstrations), sample.rows)
    assert datasets.warnings == []
    for chunk in datasets.demonstrations.chunks():
        assert chunk.columns["position"][0] == 0
        assert chunk.columns["last"][-1]
        assert part_bytes > 1 or chunk.columns["last"].sum() == 1


def test_without_next_observations_only_a_truncated_episode_loses_a_step(tmp_path):
    table = {
        "observations": np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [3, 0], [3, 1]]),
        "actions": [1, 0, 1, 0, 1, 1, 0],
        "rewards": [1, 2, 3, 4, 5, 6, 7],
        "terminals": [0, 1, 0, 0, 0, 0, 0],
        "timeouts": [0, 1, 0, 1, 1, 0, 0],
    }
    rows = joined(collect("Count").load(npz(tmp_path, table)).demonstrations)
    assert rows["observation_0"].tolist() == [
        [0, 0], [0, 1], [0, 1], [1, 0], [1, 1], [3, 0], [3, 1],
    ]  # fmt: skip
    assert rows["position"].tolist() == [0, 1, 2, 0, 1, 0, 1]
    assert rows["reward"].tolist() == [0, 1, 2, 0, 3, 0, 6]
    assert rows["action"].tolist() == [0, 1, 0, 0, 1, 0, 1]
    assert rows["terminal"].tolist() == [0, 0, 1, 0, 0, 0, 0]
    assert rows["last"].tolist() == [0, 0, 1, 0, 1, 0, 1]


def test_shuffled_transitions_stay_what_they_were(tmp_path):
    sample = collect("CartPole-v1", steps=100)
    order = np.random.default_rng(0).permutation(100)
    table = {name: array[order] for name, array in sample.table().items()}
    rows = joined(sample.load(npz(tmp_path, table)).demonstrations)
    assert steps_of(rows) == steps_of(sample.rows)
    assert rows["last"].sum() > 90


def test_the_final_mask_allows_all_unless_it_is_given(tmp_path):
    sample = collect("Shapes", {"masked": True})
    table = without(sample.table(), "next_action_masks")
    sample.rows["action_mask"][sample.rows["last"]] = True
    assert_same_rows(joined(sample.load(npz(tmp_path, table)).demonstrations), sample.rows)


def test_examples_come_from_bare_observations_or_from_whole_episodes(tmp_path):
    sample = collect("Shapes", {"observations": "nested"})
    bare = {name: a for name, a in sample.table().items() if name.startswith("observations")}
    for table, kept in ((bare, ~sample.rows["last"]), (sample.table(), slice(None))):
        examples = sample.load(npz(tmp_path, table), "examples").examples
        found = {f"observation_{index}": leaf for index, leaf in enumerate(examples)}
        assert len(found) == len(sample.environment.observations)
        assert_same_rows(found, {name: sample.rows[name][kept] for name in found})


@pytest.mark.parametrize("inside", ["", "lab", "lab/cart-v0", "lab/cart-v0/data"])
def test_a_minari_zip_may_have_any_folders_and_stray_files(tmp_path, inside):
    sample = collect("CartPole-v1")
    folder = sample.minari(tmp_path / "home" / "lab" / "cart-v0") / "data"
    path = zipped(folder, tmp_path / "home" / inside)
    with zipfile.ZipFile(path, "a") as archive:
        for stray in ("__MACOSX/data/metadata.json", "__MACOSX/data/main_data.hdf5", ".DS_Store"):
            archive.writestr(stray, b"\0\5\26\7")
        archive.writestr("namespace_metadata.json", "{}")
    assert_same_rows(joined(sample.load(path).demonstrations), sample.rows)


def test_minari_frames_may_be_jpeg_or_raw_whatever_the_metadata_says(tmp_path):
    sample = collect("Shapes", {"observations": "image"}, steps=3)
    space = sample.env.observation_space
    sample.env.observation_space = type(space)(0, 255, (36, 36, 3), np.uint8)
    sample.environment.observations[0].shape = [36, 36, 3]
    for episode in sample.env.episodes:
        episode["seen"] = [np.full((36, 36, 3), frame[0, 0, 0]) for frame in episode["seen"]]
    wanted = np.concatenate([episode["seen"] for episode in sample.env.episodes])
    for jpeg in (True, False):
        folder = sample.minari(tmp_path / "frames-v0", jpeg)
        metadata = folder / "data" / "metadata.json"
        metadata.write_text(json.dumps(without(json.loads(metadata.read_text()), "jpeg")))
        rows = joined(sample.load(zipped(folder)).demonstrations)
        np.testing.assert_allclose(rows["observation_0"].astype(int), wanted, atol=2 * jpeg)
        shutil.rmtree(folder)
