"""The sum tree, against a running sum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayforge.workers.replay.sum_tree import SumTree

ALMOST_ONE = np.nextafter(1.0, 0)


@given(st.lists(st.sampled_from([0, 0, 1, 2, 7]), min_size=1, max_size=600).filter(any))
def test_the_tree_agrees_with_a_running_sum(weights):
    tree = SumTree(len(weights))
    tree.set(np.arange(len(weights)), np.array(weights, float))
    midpoints = np.arange(sum(weights)) + 0.5
    expected = np.repeat(np.arange(len(weights)), weights)
    assert tree.total == sum(weights)
    assert tree.find(midpoints / sum(weights)).tolist() == expected.tolist()


@pytest.mark.parametrize("size", [1, 16 * 8192, 16 * 8192 + 1, 256 * 8192 + 1])
def test_a_tree_of_any_depth_agrees_with_a_running_sum_as_its_weights_change(size):
    rng, tree, weights = np.random.default_rng(0), SumTree(size), np.zeros(size)
    for count in (size // 8, 300, 1):
        slots = np.unique(np.r_[rng.integers(size, size=count), size - 1])
        weights[slots] = np.r_[rng.integers(3, size=len(slots) - 1), 1]
        tree.set(slots, weights[slots])
        draws = rng.integers(weights.sum(), size=1000) + 0.5
        assert tree.total == weights.sum()
        assert (tree.find(draws / tree.total) == weights.cumsum().searchsorted(draws)).all()
        assert tree.find(np.array([0, 1.0])).tolist() == [weights.nonzero()[0][0], size - 1]


def test_sums_do_not_drift_and_empty_slots_are_never_drawn():
    tree, slots = SumTree(1000), np.arange(500, 510)
    for turn in range(10_000):  # ten updates each
        tree.set(slots, np.where((slots + turn) % 2, 1e6, 1e-6))
    assert set(tree.find(np.array([0, 0.5, ALMOST_ONE, 1.0]))) <= set(slots)
    tree.set(slots, 1e-6)
    assert tree.total == pytest.approx(1e-5, rel=1e-12)
    assert tree.find(np.array([0, ALMOST_ONE, 1.0])).tolist() == [500, 509, 509]
