"""Masks in sb3-contrib's flat form and in Gymnasium's nested one."""

import json

import numpy as np
import pytest
from gymnasium import spaces

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.policy.codec import InputError
from replayforge.policy.masks import MaskEncoder
from replayforge.workers.envs.spaces import describe_actions

GRID = spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[1, 0], [0, -4]])
SWITCHES = spaces.MultiBinary(3)
MIXED = spaces.Tuple([spaces.Box(0, 1), spaces.Dict(on=SWITCHES, gear=spaces.Discrete(2))])


def encode(space, mask):
    environment = EnvironmentSpec.model_construct(actions=describe_actions(space))
    return MaskEncoder(environment).encode(None, mask)


def int8(*values):
    return np.array(values, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (GRID, ((int8(0, 1), int8(1, 0, 1)), (int8(1), int8(1, 1)))),
        (SWITCHES, int8(0, 2, 1)),
        (spaces.MultiBinary([2, 2]), int8([2, 1], [0, 2])),
        (spaces.MultiBinary(1), int8(1)),
        (MIXED, (None, {"on": int8(2, 2, 0), "gear": int8(0, 1)})),
        (MIXED, (None, {"on": None, "gear": int8(1, 0)})),
    ],
)
def test_a_nested_mask_allows_just_what_gymnasium_samples(space, mask):
    actions, flat = describe_actions(space), encode(space, mask)
    space.seed(0)
    sampled = actions.encode(np.array([actions.flatten(space.sample(mask)) for _ in range(100)]))
    indices = sampled.reshape(100, -1).astype(int)
    seen = [np.isin(range(count), indices[:, i]) for i, count in enumerate(actions.choices)]
    assert flat.tolist() == np.concatenate(seen).tolist()
    as_json = json.loads(json.dumps(mask, default=np.ndarray.tolist))
    for same in (as_json, flat, flat.tolist(), flat[None].astype(np.float32)):
        assert encode(space, same).tolist() == flat.tolist()


@pytest.mark.parametrize("space", [spaces.MultiDiscrete([2, 2, 2]), SWITCHES], ids=str)
def test_a_table_has_a_row_for_each_choice(space):
    table = np.array([[1, 0], [1, 1], [0, 1]])
    assert encode(space, table).tolist() == [1, 0, 1, 1, 0, 1]
    with pytest.raises(InputError, match=r"has shape \(2, 3\)"):
        encode(space, table.T)


@pytest.mark.parametrize(
    ("space", "mask", "cause"),
    [
        (SWITCHES, [True, False, True], "may mean allowed or required"),
        (SWITCHES, [0, 1, 3], "holds 3"),
        (GRID, [1, 1, 1, 1], r"shape \(8,\): an entry for each option of each choice"),
        (MIXED, np.ones(5), "with two for each MultiBinary element. Or give 2 masks"),
        (MIXED, ([1], None), "action_mask.0 is for amounts"),
        (MIXED, (None, {"gaer": [1, 1]}), "has the key 'gaer', but the action has"),
        (MIXED, (None, {"gear": [1, 1, 1]}), r"action_mask.1.gear has shape \(3,\)"),
        (MIXED, (None, {"gear": [0, -1e9]}), "should be 1 where legal"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused_with_its_place(space, mask, cause):
    with pytest.raises(InputError, match=cause):
        encode(space, mask)
