"""The noise that algorithms get in training."""

import tensorflow as tf

from replayforge.workers.ops.noise import SeededNoise


def test_training_noise_is_fresh_for_each_pass_and_each_update():
    def passes(update):
        noise = SeededNoise(tf.constant([7, update], tf.int64), 1, tf.constant(0), 1)
        return [float(noise.for_weights(1)[0]) for _ in range(3)]

    assert len({*passes(0), *passes(1), *passes(2)}) == 9
    assert passes(1) == passes(1)
