"""A table's columns fill the spaces of an environment."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from replayforge.api_schema.datasets import TableOptions
from replayforge.workers.envs.spaces import describe_actions, describe_observations
from replayforge.workers.offline.layouts import LayoutMismatch, layout_for
from replayforge.workers.runtime.errors import DatasetMismatch
from tests.support.dataset_samples import collect, joined
from tests.support.tables import upload


def load(folder, sample, action=None, **options):
    """The sample's episodes as a CSV, with one more row for each final observation."""
    with (folder / "log.csv").open("w") as file:
        names = [f"x{i}" for i in range(sample.environment.observations[0].size)]
        csv.writer(file).writerow(["run", "u", "r", *names[::-1]])
        for run, episode in enumerate(sample.env.episodes):
            steps = [*episode["steps"], episode["steps"][-1]]
            for seen, (taken, reward, *_) in zip(episode["seen"], steps, strict=True):
                taken = action[taken] if action else np.ravel(taken)[0]
                csv.writer(file).writerow([run, taken, reward, *np.ravel(seen)[::-1]])
    columns = {"observation": names, "action": ["u"], "reward": "r", "episode": "run"}
    return sample.load(folder / "log.csv", table=TableOptions(**columns | options))


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "CartPole-v1", "FrozenLake-v1"])
def test_a_table_gives_the_collectors_rows(tmp_path, env_id):
    sample = collect(env_id)
    datasets = load(tmp_path, sample)
    rows = joined(datasets.demonstrations)
    for name in ("observation_0", "action", "reward", "position", "last"):
        np.testing.assert_allclose(rows[name], sample.rows[name], atol=1e-6, err_msg=name)
    assert datasets.warnings == []


def test_labels_are_numbered_as_given_or_else_sorted_with_a_warning(tmp_path):
    sample = collect("CartPole-v1")
    is_step = sample.rows["position"] > 0
    taken = sample.rows["action"][is_step]
    given = load(tmp_path, sample, ["west", "east"], labels=["u=west,east"])
    assert (joined(given.demonstrations)["action"][is_step] == taken).all()
    assert given.warnings == []
    unordered = load(tmp_path, sample, ["west", "east"])
    assert (joined(unordered.demonstrations)["action"][is_step] == 1 - taken).all()
    assert "'east' is 0, 'west' is 1" in unordered.warnings[0].message


def test_a_table_that_does_not_fit_names_its_columns(tmp_path):
    sample = collect("CartPole-v1")
    with pytest.raises(DatasetMismatch, match="has 4 numbers, but the table's has 2: x0, x1"):
        load(tmp_path, sample, observation=["x0,x1"])
    with pytest.raises(DatasetMismatch, match="'u' has 1 labels, where the environment has 2"):
        load(tmp_path, sample, ["go", "go"])


def test_a_dict_takes_columns_by_name(tmp_path):
    text = "tank_level,Pos 1,pos[0],tank,valve,gear,r\n1,2,3,4,0.5,low,0\n5,6,7,8,0.5,high,0\n"
    options = {"observation": ["tank_level,pos[0],tank,Pos 1"], "action": ["valve,gear"]}
    options |= {"reward": "r", "episode": None, "time": None, "terminated": None}
    summary, rows = upload(tmp_path, text, **options, labels=["gear=high,low"])

    def convert(**spaces):
        actions = Dict(gear=Discrete(2, start=1), valve=Box(0, 1))
        environment = SimpleNamespace(
            observations=describe_observations(Dict(spaces)),
            actions=describe_actions(actions),
            columns=[],
            action_labels={},
        )
        layout = layout_for(summary, None, environment, needs_actions=True)
        part = layout.convert({name: np.array(values) for name, values in rows.items()})
        return {name: values[1].tolist() for name, values in part.items() if "/" in name}

    assert convert(pos=Box(0, 9, (2,)), tank=Discrete(9), tank_level=Box(0, 9)) == {
        "observations/pos": [7, 6],
        "observations/tank": [8],
        "observations/tank_level": [5],
        "actions/gear": [2],
        "actions/valve": [0.5],
    }
    with pytest.raises(LayoutMismatch, match=r"observation\.depth needs a column depth"):
        convert(pos=Box(0, 9, (2,)), depth=Box(0, 9))
