"""The cross-entropy method."""

import numpy as np
import pytest
import tensorflow as tf

from replayforge.workers.ops.cem import cross_entropy_search


def test_the_search_finds_the_higher_of_two_peaks_and_survives_ties():
    def peaks(actions):
        narrow, wide = (tf.square(actions[..., 0] - at) for at in (0.7, -0.3))
        return tf.maximum(tf.exp(-20 * narrow), 0.5 * tf.exp(-5 * wide))

    draws = np.float32(np.random.default_rng(0).normal(size=(200, 3, 32, 1)))
    best, value = cross_entropy_search(peaks, tf.zeros([200, 1]), draws, 4)
    assert np.mean(value > 0.5) > 0.95  # only the higher peak reaches that
    assert value.numpy() == pytest.approx(peaks(best).numpy())
    flat, _ = cross_entropy_search(lambda x: 0 * x[..., 0], tf.zeros([200, 1]), draws[:, :1], 4)
    assert flat.numpy() == pytest.approx((0.6 * draws[:, 0, 0]).clip(-1, 1))
