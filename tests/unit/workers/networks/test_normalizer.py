import numpy as np
import pytest
import tensorflow as tf

from replayforge.workers.networks.normalizer import Normalizer
from replayforge.workers.replay.chunk import outlier_column
from tests.support.agents import new_builder
from tests.support.parts import window_from

BUILDER = new_builder({"network": {"normalize_observations": True}})


def feed(normalizer, observations, outliers=False):
    rows = BUILDER.blank_windows(len(observations))
    rows["observation_0"][:], rows["advances"][:] = np.array(observations)[:, None], True
    rows[outlier_column(0)][:] = outliers
    normalizer.update(normalizer.batch_sums(window_from(BUILDER, rows)))


def standardised(normalizer, observations):
    return normalizer(0, tf.constant(observations, tf.float32)[:, None]).numpy()[:, 0]


@pytest.fixture
def normalizer():
    return Normalizer(BUILDER.environment)


def test_it_matches_numpy_in_any_unit(normalizer):
    values = np.random.default_rng(0).normal([0, 1e5, 0], [1e-12, 1, 1e12], (256, 3))
    values = values.astype(np.float32).astype(np.float64)
    for batch in np.split(values, 4):
        feed(normalizer, batch)
    expected = (values - values.mean(axis=0)) / values.std(axis=0)
    assert standardised(normalizer, values) == pytest.approx(expected, abs=0.01)


def test_a_feature_counts_only_once_it_has_varied_in_training(normalizer):
    for _ in range(3):
        feed(normalizer, [[0.3, 0, 0]] * 60)
    assert standardised(normalizer, [[0.3, 0, 0], [0.31, 5, 5]]).tolist() == [[1, 1, 1]] * 2
    feed(normalizer, [[0.3, 1e-6, 0]], outliers=[False, True, False])  # too rare to measure
    seen = standardised(normalizer, [[0.3, 0, 0], [0.31, 1e-6, 1]])
    assert seen.tolist() == [[0, 0, 0], [0, 10, 0]]


def test_a_feature_that_starts_to_vary_late_does_not_saturate(normalizer):
    feed(normalizer, np.full((50_000, 3), 7))
    feed(normalizer, [[7, 7, 7], [9, 7, 7]])
    feed(normalizer, np.full((64, 3), 7))
    seen = standardised(normalizer, [[7.5, 7, 7], [8, 7, 7], [9, 7, 7]])
    assert seen[:, 0] == pytest.approx([2.5, 5, 10], rel=0.01)


def test_stored_statistics_keep_the_scale_that_their_networks_learnt_with(normalizer):
    _, scale, moments = normalizer.weights
    scale.assign([1e4, 0.5, 1e4])
    moments.assign([[1e4] * 3, [0] * 3, [1e-8, 4e4, 0]])
    feed(normalizer, [[1e-6, 2, 0], [-1e-6, -2, 0]])
    assert scale.numpy() == pytest.approx([1e4, 0.5, 1e4])


def test_a_copied_constant_may_take_another_value_and_stay_ignored(normalizer):
    feed(normalizer, [[-1, 10, 0], [1, 10, 0]] * 30)
    normalizer.forget_constants()
    for _ in range(2):
        feed(normalizer, [[-1, 10.5, 0], [1, 10.5, 0]])
    assert standardised(normalizer, [[1, 10.5, 0]]).tolist() == [[1, 0, 0]]
