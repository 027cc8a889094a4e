"""Telling a glitch from a rare but real value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replayforge.workers.probe.env_check import reward_range
from replayforge.workers.replay.outliers import typical_range


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rows=st.integers(100, 4096),
    centre=st.floats(-1e4, 1e4),
    scale=st.floats(1e-2, 1e4),
    glitch=st.floats(50, 1e30) | st.floats(-1e30, -50),
)
def test_the_typical_range_keeps_all_but_the_glitch_in_any_units(rows, centre, scale, glitch):
    values = np.random.default_rng(rows).normal(size=(rows, 3))
    values[:, 1] = values[:, 1] > 0
    values[:, 2] = 0
    values[17] = glitch
    values = centre + scale * values
    low, high = typical_range(values)
    assert np.argwhere((values < low) | (values > high)).tolist() == [[17, 0], [17, 1], [17, 2]]


def test_a_rare_feature_is_no_glitch():
    values = np.zeros((4000, 1))
    values[::200, 0] = np.linspace(1, 5, 20)
    low, high = typical_range(values)
    assert low <= 0 and high >= 5


@pytest.mark.parametrize(
    ("ongoing", "terminal", "highest", "highest_terminal"),
    [
        ([1.0] * 99 + [1e6], [], 1, 0),
        ([], [1.0] * 99 + [1e6], 0, 1),
        ([1.0] * 99 + [1e6] * 9, [], 1e6, 0),  # it keeps coming
        ([0.0] * 99 + [1e6], [], 1e6, 0),  # the only reward that there is
        ([-0.01] * 99, [100.0], 0, 100),  # a prize at the end
    ],
)
def test_the_probe_tells_a_glitch_from_a_prize(ongoing, terminal, highest, highest_terminal):
    rewards = reward_range(ongoing, terminal)
    assert (rewards.highest, rewards.highest_terminal) == (highest, highest_terminal)
