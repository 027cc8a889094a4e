"""The statistics that rank a sweep's settings."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from replayforge.analysis.statistics import bootstrap_interval, interquartile_mean, mean_interval


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30))
def test_the_interquartile_mean_is_scipys(scores):
    assert interquartile_mean(scores) == pytest.approx(
        scipy.stats.trim_mean(scores, 0.25), abs=1e-6
    )


def test_the_interval_is_scipys_percentile_bootstrap():
    scores = np.random.default_rng(0).normal(size=40)
    theirs = scipy.stats.bootstrap(
        [scores],
        lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
        method="percentile",
        rng=1,
    )
    assert bootstrap_interval(scores) == pytest.approx(theirs.confidence_interval, abs=0.03)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 7, 30, 1000])
def test_the_interval_of_a_mean_is_scipys(count):
    values = np.random.default_rng(0).normal(size=count)
    theirs = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert np.ptp(mean_interval(values)) == pytest.approx(np.ptp(theirs), rel=2e-4)
    assert np.mean(mean_interval(values)) == pytest.approx(values.mean())
