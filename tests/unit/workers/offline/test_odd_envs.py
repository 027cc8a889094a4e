"""Datasets of environments with a mask of another name, or a terminal state past their space."""

import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from replayforge.workers.runtime.errors import DatasetMismatch
from tests.support.dataset_samples import collect, joined, npz, zipped

TURNS = "tests.support.odd_envs:Turns-v0"
MASKS = np.arange(3) != np.arange(5)[:, None] % 3


def test_a_mask_called_action_masks_is_read_from_an_observation(tmp_path):
    sample = collect(TURNS, {"via": "observation"}, steps=4)
    rows = joined(sample.load(npz(tmp_path, sample.table())).demonstrations)
    assert rows["action_mask"].tolist() == MASKS.tolist()


def test_a_mask_called_action_masks_is_read_from_minaris_infos(tmp_path):
    sample, folder = collect(TURNS, {"via": "info"}, steps=4), tmp_path / "turns"
    folder.mkdir()
    spaces = sample.env.observation_space, sample.env.action_space
    episode = EpisodeBuffer(
        observations=np.arange(5),
        actions=np.array([1, 2, 0, 1]),
        rewards=np.ones(4),
        terminations=np.arange(4) == 3,
        truncations=np.zeros(4, bool),
        infos={"action_masks": MASKS},
    )
    MinariStorage.new(folder / "data", *spaces).update_episodes([episode])
    rows = joined(sample.load(zipped(folder)).demonstrations)
    assert rows["action_mask"].tolist() == MASKS.tolist()


def test_only_a_terminal_observation_may_lie_outside_its_space(tmp_path):
    sample = collect(TURNS, steps=4)
    table = sample.table()
    table["next_observations"][-1] = 5
    rows = joined(sample.load(npz(tmp_path, table)).demonstrations)
    assert rows["observation_0"].tolist() == [0, 1, 2, 3, 4]
    table["terminations"], table["truncations"] = table["truncations"], table["terminations"]
    with pytest.raises(DatasetMismatch, match="holds 5, which is outside its space"):
        sample.load(npz(tmp_path, table))
