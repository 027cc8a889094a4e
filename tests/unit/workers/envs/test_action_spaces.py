import numpy as np
import pytest
from gymnasium import spaces

from replayforge.workers.envs.spaces import describe_actions

LOW = np.array([[-2, 0], [5, -1]], np.float32)
HIGH = np.array([[2, 10], [5, 3]], np.float32)  # one dimension has a single value
SPACES = [
    spaces.Discrete(4, start=-1),
    spaces.Box(LOW, HIGH),
    spaces.Box(0, 3, (1,), np.float64),
    spaces.Box(-1, 4, ()),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_samples_decode_into_the_space_and_encode_back(space):
    actions, rng = describe_actions(space), np.random.default_rng(0)
    encoded = actions.sample(rng, 50, None)
    assert (encoded.shape, encoded.dtype) == ((50, *actions.encoded_shape), actions.encoded_dtype)
    decoded = actions.decode(encoded)
    noisy = [actions.add_noise(action, None, rng, 0.9) for action in decoded]
    assert all(np.asarray(action) in space for action in decoded + noisy)
    assert np.shape(actions.to_json(decoded[0])) == actions.env_shape == space.shape
    np.testing.assert_allclose(actions.rescale(encoded, np), decoded, atol=1e-6)
    again = actions.encode(np.array(decoded))
    assert (again.shape, again.dtype) == (encoded.shape, encoded.dtype)
    np.testing.assert_allclose(actions.decode(again), decoded, atol=1e-5)
    assert actions.count_clipped(np.array(decoded)) == 0


def test_samples_cover_the_legal_actions_and_no_others():
    actions, masks = describe_actions(SPACES[0]), np.tile([True, False, True, True], (100, 1))
    sampled = actions.sample(np.random.default_rng(0), 100, masks)
    assert set(sampled) == {0, 2, 3}
    assert actions.is_legal(np.arange(4), masks[:4]).tolist() == masks[0].tolist()


def test_amounts_outside_the_bounds_are_clipped_and_counted():
    actions, given = describe_actions(SPACES[2]), np.array([[-1], [1.5], [3 + 1e-7], [9]])
    assert actions.encode(given).ravel().tolist() == [-1, 0, 1, 1]
    assert actions.count_clipped(given) == 2


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="holds 3, but the environment's go from -1 to 2"):
        describe_actions(SPACES[0]).encode(np.array([0, 3]))


def test_the_stored_json_holds_only_the_description():
    assert [describe_actions(space).model_dump_json() for space in SPACES[::2]] == [
        '{"kind":"discrete","count":4,"start":-1}',
        '{"kind":"continuous","shape":[1],"dtype":"float64","low":[0.0],"high":[3.0]}',
    ]
