"""`dataset record`, and training on what it records."""

import minari
import numpy as np
import pytest

from harness.site import tiny_spec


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
def test_behaviour_cloning_learns_from_a_recorded_policy(site):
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
    assert "Final return: 5 (" in output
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
