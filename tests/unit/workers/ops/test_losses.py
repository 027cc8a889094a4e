"""From the losses of steps to one loss, and to priorities."""

import numpy as np
import pytest
import tensorflow as tf

from replayforge.workers.ops.losses import aggregate, window_priorities


def test_steps_are_summed_windows_averaged_and_nan_is_masked():
    losses = tf.constant([[1, 2, np.nan], [4, 5, 6], [np.nan, 0, 0]])
    valid = tf.constant([[True, True, False], [True] * 3, [True] * 3])
    assert aggregate(losses, valid, tf.constant([1, 0.5, 0]), global_batch_size=6) == 1.75
    assert window_priorities(-losses[:2], valid[:2]).numpy() == pytest.approx([1.95, 5.9])
    with pytest.raises(ValueError, match="incompatible"):
        aggregate(losses, valid, tf.ones([3, 1]), 3)
