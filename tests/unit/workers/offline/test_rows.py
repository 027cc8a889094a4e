"""A dataset gives the rows that an actor would have written."""

import pytest

from tests.support.dataset_samples import assert_same_rows, collect, joined, npz, zipped
from tests.toy_envs import ACTIONS, OBSERVATIONS

ENVIRONMENTS = [
    ("CartPole-v1", {}),
    ("Pendulum-v1", {"max_episode_steps": 7}),
    ("Taxi-v4", {"max_episode_steps": 9}),
    ("MemoryChain", {"length": 4}),
    *[("Shapes", {"observations": name}) for name in OBSERVATIONS if name != "text"],
    *[("Shapes", {"actions": name}) for name in ACTIONS if name not in ("multi", "unbounded")],
]


@pytest.mark.parametrize(("env_id", "kwargs"), ENVIRONMENTS, ids=str)
def test_both_formats_give_the_collectors_rows(tmp_path, env_id, kwargs):
    sample = collect(env_id, kwargs, network={"recurrent": {"units": 2}})
    for path in (npz(tmp_path, sample.table()), zipped(sample.minari(tmp_path / "sample-v0"))):
        datasets = sample.load(path)
        episodes = datasets.demonstrations
        assert_same_rows(joined(episodes), sample.rows)
        assert (episodes.steps, episodes.rows) == (30, len(sample.rows["last"]))
        assert datasets.warnings == []
