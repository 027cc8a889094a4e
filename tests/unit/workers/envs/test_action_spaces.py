import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from replayforge.api_schema.actions import AnyActionSpace
from replayforge.workers.envs.spaces import MAX_BOX_OPTIONS, describe_actions
from replayforge.workers.runtime.errors import EnvironmentMismatch
from tests.support.plant import ACTIONS

LOW = np.array([[-2, 0], [5, -1]], np.float32)
HIGH = np.array([[2, 10], [5, 3]], np.float32)  # one dimension has a single value
SPACES = [
    spaces.Discrete(4, start=-1),
    spaces.Box(LOW, HIGH),
    spaces.Box(0, 3, (1,), np.float64),
]
ARRAYS = st.sampled_from(
    [
        *SPACES,
        spaces.Discrete(1),
        spaces.MultiDiscrete([4]),
        spaces.MultiDiscrete([[2, 5], [1, 3]], start=[[0, -7], [9, 1]], dtype=np.int8),
        spaces.MultiBinary(1),
        spaces.MultiBinary([2, 3]),
        spaces.Box(0, 1, (2,), np.bool_),
        spaces.Box(0, 255, (2,), np.uint8),
        spaces.Box(-128, 127, (), np.int8),
        spaces.Box(np.array([10**12, 3, 0]), np.array([10**12 + 9_999_999, 3, 4]), dtype=np.int64),
    ]
)
TREES = st.recursive(
    ARRAYS,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["b", "a c", 7]), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@settings(max_examples=60)
@given(TREES)
def test_samples_decode_into_the_space_and_encode_back(space):
    stored, rng = TypeAdapter(AnyActionSpace), np.random.default_rng(0)
    actions = stored.validate_json(stored.dump_json(describe_actions(space)))
    encoded = actions.sample(rng, 8, None)
    assert (encoded.shape, encoded.dtype) == ((8, *actions.encoded_shape), actions.encoded_dtype)
    decoded = actions.decode(np.concatenate([encoded, actions.add_noise(encoded, None, rng, 0.9)]))
    assert all(space.contains(action) for action in decoded)
    json.dumps(actions.to_json(decoded[0]))

    space.seed(0)
    values = np.array([actions.flatten(space.sample()) for _ in range(8)])
    again = [actions.flatten(action) for action in actions.decode(actions.encode(values))]
    np.testing.assert_allclose(np.float64(again), np.float64(values), rtol=0, atol=1e-5)
    assert actions.count_clipped(values) == 0


def test_choices_come_first_and_amounts_span_their_bounds():
    actions = describe_actions(ACTIONS["everything"]())
    assert (actions.kind, actions.choices, actions.amounts) == ("mixed", (3, 3, 2, 2, 2, 3), 3)
    [action] = actions.decode(np.float32([[2, 0, 1, 0, 1, 2, 1, -1, 0.5]]))
    assert actions.to_json(action) == {
        "mode": 3,
        "order": [500, -1],
        "power": [-2000, 1000],
        "pumps": [1, 0],
        "valves": [[6, 1]],
    }


@pytest.mark.parametrize(
    ("space", "kind"),
    [
        (spaces.Dict(a=spaces.Discrete(3)), "discrete"),
        (spaces.Box(1, MAX_BOX_OPTIONS, (1,), int), "discrete"),
        (spaces.Box(0, MAX_BOX_OPTIONS, (1,), int), "continuous"),
        (spaces.Tuple(SPACES[1:]), "continuous"),
        (spaces.MultiBinary(2), "multi_discrete"),
    ],
    ids=str,
)
def test_the_kind_follows_from_the_choices_and_amounts(space, kind):
    assert describe_actions(space).kind == kind


def test_every_value_of_a_whole_amount_has_an_equal_share():
    actions = describe_actions(spaces.Box(-10, 89, (1,), int))
    evenly_spaced = (np.arange(1000, dtype=np.float32)[:, None] + 0.5) / 500 - 1
    assert np.bincount(np.ravel(actions.decode(evenly_spaced)) + 10).tolist() == [10] * 100
    assert np.ravel(actions.decode(np.float32([[-1], [1]]))).tolist() == [-10, 89]


def test_samples_cover_the_legal_actions_and_no_others():
    actions, masks = describe_actions(SPACES[0]), np.tile([True, False, True, True], (100, 1))
    sampled = actions.sample(np.random.default_rng(0), 100, masks)
    assert set(sampled) == {0, 2, 3}
    assert actions.is_legal(np.arange(4), masks[:4]).ravel().tolist() == masks[0].tolist()


def test_noise_redraws_each_choice_on_its_own_among_the_legal_options():
    actions, rng = describe_actions(spaces.MultiDiscrete([3, 2])), np.random.default_rng(0)
    masks = np.tile([True, False, True, True, True], (4000, 1))
    noisy = actions.add_noise(np.zeros((4000, 2), np.int32), masks, rng, 0.5)
    shares = np.bincount(2 * noisy[:, 0] + noisy[:, 1]) / 4000
    assert shares == pytest.approx(np.outer([0.75, 0, 0.25], [0.75, 0.25]).ravel(), abs=0.025)


def test_amounts_outside_the_bounds_are_clipped_and_counted():
    actions, given = describe_actions(SPACES[2]), np.array([[-1], [1.5], [3 + 1e-7], [9]])
    assert actions.encode(given).ravel().tolist() == [-1, 0, 1, 1]
    assert actions.count_clipped(given) == 2


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="holds 3, but the environment's go from -1 to 2"):
        describe_actions(SPACES[0]).encode(np.array([0, 3]))


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Dict(a=spaces.Box(0, np.inf, (1,), int)), "need finite bounds, but action.a is"),
        (spaces.Box(0, 2**63 - 1, (1,), np.int64), "needs bounds within"),
        (spaces.Box(0, np.finfo(np.float32).max, (1,)), "needs bounds within"),
        (spaces.Box(0, 10**9, (1,), int), "has 1,000,000,001 values.*count in larger units"),
        (spaces.Discrete(10**12), "1,000,000,000,000 options and amounts; the limit is 1,000,000"),
        (spaces.MultiBinary([10**6, 10**6]), "elements; the limit is 1,000,000"),
        (spaces.MultiBinary(10_001), "has 10,001 choices"),
        (spaces.Tuple([spaces.Discrete(2), spaces.Text(3)]), "action.1 is a Text"),
        (spaces.Dict(), "holds no numbers"),
        (spaces.Dict([(1, SPACES[0]), ("1", SPACES[0])]), "both named action.1"),
    ],
)
def test_an_unbounded_or_huge_space_is_refused(space, cause):
    with pytest.raises(EnvironmentMismatch, match=cause):
        describe_actions(space)


def test_the_stored_json_holds_only_the_description():
    assert [describe_actions(space).model_dump_json() for space in SPACES[::2]] == [
        '{"kind":"discrete","count":4,"start":-1}',
        '{"kind":"continuous","shape":[1],"dtype":"float64","low":[0.0],"high":[3.0]}',
    ]
