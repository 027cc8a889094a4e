import h5py
import numpy as np

from replayforge.cli import datasets
from tests.support.dataset_samples import collect


def test_upload_and_inspect_list_the_arrays_that_were_not_used(tmp_path, monkeypatch, capsys):
    extra = {"infos/qpos": np.ones((30, 2)), "metadata/algorithm": np.bytes_("SAC")}
    with h5py.File(path := tmp_path / "data.hdf5", "w") as file:
        file.update(collect("CartPole-v1").table() | extra)
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path / "home"))
    listed = "Arrays not used: infos/qpos, metadata/algorithm\n"
    datasets.upload(str(path), None, as_json=False)
    assert listed in capsys.readouterr().err
    datasets.inspect("data", as_json=False)
    assert listed in capsys.readouterr().out
