"""The `dataset` commands, with no controller running."""

import json

import minari
import numpy as np
import pytest

from harness.site import tiny_spec
from replayforge.cli import datasets, validation
from tests.support.dataset_samples import collect


def test_a_local_minari_id_is_uploaded_and_then_stands_for_the_dataset(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    name = "Lab/cart-v0"
    collect("CartPole-v1").minari(tmp_path / name)
    datasets.upload(name, None, as_json=False)
    dataset_id = capsys.readouterr().out.strip()

    spec = tiny_spec() | {"env": {"id": "CartPole-v1"}, "data": {"demonstrations": name}}
    validation.validate(spec, spec_only=True, as_json=True)
    assert json.loads(capsys.readouterr().out)["spec"]["data"]["demonstrations"] == dataset_id
    datasets.list_datasets(None, as_json=False)
    assert capsys.readouterr().out.splitlines()[1].split()[:3] == [dataset_id, name, "30"]
    datasets.inspect(name, as_json=False)
    assert "(30, 4)" in capsys.readouterr().out
    datasets.delete(name, as_json=False)
    with pytest.raises(ValueError, match="no dataset has the id or the name"):
        datasets.inspect(dataset_id, as_json=False)


def test_a_source_that_is_no_dataset_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with pytest.raises(ValueError, match="neither a file, a folder, nor a Minari dataset"):
        datasets.upload("lab/absent-v0", None, as_json=False)
    with pytest.raises(ValueError, match="is not a Minari dataset"):
        datasets.upload(str(tmp_path), None, as_json=False)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("env_id", "kwargs", "agent"),
    [("Taxi-v4", {"max_episode_steps": 20}, "dqn"), ("Pendulum-v1", {}, "sac")],
)
def test_minari_opens_what_is_recorded(site, monkeypatch, env_id, kwargs, agent):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(site.root / "minari"))
    site.environment["MINARI_DATASETS_PATH"] = str(site.root / "minari")
    spec = tiny_spec(200) | {"env": {"id": env_id, "kwargs": kwargs}}
    spec["agent"] |= {"type": agent}
    site.cli("run", site.spec_file(spec), "--inline")
    site.cli("export", "tiny", "-o", "policy.zip")

    def record(policy, minari_id, noise):
        options = "--episodes", 3, "--noise", noise, "--minari-id", minari_id
        dataset = site.json("dataset", "record", policy, *options)
        episodes = list(minari.load_dataset(minari_id))
        assert dataset["steps"] == sum(map(len, episodes))
        assert dataset["returns"]["mean"] == pytest.approx(
            np.mean([episode.rewards.sum() for episode in episodes])
        )
        return episodes

    noisy, again = record("tiny", "lab/a-v0", 0.5), record("policy.zip", "lab/b-v0", 0.5)
    plain = record("tiny", "lab/c-v0", 0)
    assert np.array_equal(noisy[2].actions, again[2].actions)
    assert not np.array_equal(noisy[0].actions, plain[0].actions)

    env = minari.load_dataset("lab/a-v0").recover_environment()
    [metadata] = minari.load_dataset("lab/a-v0").storage.get_episode_metadata([1])
    _, info = env.reset(seed=metadata["seed"])
    for step, action in enumerate(noisy[1].actions):
        assert env.action_space.contains(action)
        if agent == "dqn":
            assert np.array_equal(noisy[1].infos["action_mask"][step], info["action_mask"])
            assert info["action_mask"][action]
        observation, reward, _, _, info = env.step(action)
        assert np.array_equal(observation, noisy[1].observations[step + 1])
        assert reward == noisy[1].rewards[step]


@pytest.mark.reliability
@pytest.mark.exhaustive
def test_train_record_clone(site):
    assert site.json("run", site.spec_file(tiny_spec()))["progress"]["final_return"] == 5
    dataset = site.json("dataset", "record", "tiny", "--name", "An expert", "--episodes", 20)
    assert (dataset["steps"], dataset["returns"]["min"]) == (100, 5)
    spec = {
        "name": "clone",
        "env": tiny_spec()["env"],
        "agent": {"type": "bc", "learning_rate": 0.02, "network": {"hidden": [16]}},
        "data": {"offline": "An expert"},
        "stop": {"updates": 200},
    }
    output = site.cli("run", site.spec_file(spec)).stdout
    assert "Final return: 5\n" in output
    for text in (output, site.cli("status", "clone").stdout, site.cli("watch", "clone").stdout):
        assert "200/200 updates" in text
        assert "0 steps" not in text

    other = site.spec_file(spec | {"env": {"id": "CartPole-v1"}})
    failed = site.json("run", other, "--inline", code=1)
    assert (failed["reason"], failed["spec"]["data"]["offline"]) == (
        "dataset_mismatch",
        dataset["id"],
    )

    site.cli("export", "tiny", "-o", "policy.zip")
    refused = site.cli("dataset", "record", "policy.zip", code=1)
    assert "the module workers is not allowed" in refused.stderr
