import pytest

from replayforge.api_schema.agents.distributions import CategoricalSpec, estimate_support
from replayforge.workers.probe.env_check import reward_range


def test_sparse_rewards_get_a_narrow_support():
    pong = reward_range([-1.0] * 24 + [1.0] + [0.0] * 975, [])
    assert estimate_support(pong, 0.99) == (-11, 11)
    assert estimate_support(reward_range([0.0], [-1.0, 1.0]), 0.99) == (-1.1, 1.1)
    assert estimate_support(reward_range([0.0], []), 1.0) == (-0.05, 1.05)


@pytest.mark.parametrize("bound", [{"v_min": 500}, {"v_max": -500}, {"v_max": 3}])
def test_a_given_bound_is_kept_and_the_other_fits_around_it(bound):
    support = CategoricalSpec(**bound).with_support(reward_range([1.0], []), 0.99)
    assert support.v_min < support.v_max
    assert support.model_dump(include=set(bound)) == bound
