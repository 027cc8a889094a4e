"""Image augmentation, as in DrQ."""

import tensorflow as tf

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.plugins.algorithm import Noise
from replayforge.workers.ops.window import Window


def random_shift(window: Window, environment: EnvironmentSpec, pixels: int, noise: Noise) -> Window:
    """Shifts each window's images by up to `pixels` each way, padding with the edge pixels.
    A window's frames share one shift, so that frame stacks and recurrent cells see no false motion.
    """
    shifted = {}
    for index, leaf in enumerate(environment.observations):
        if leaf.kind != "image":
            continue
        images = window.observations[index]  # [B, T, ...]
        draws = noise.uniform(2)[:: window.shape.length]
        offsets = tf.cast(draws * (2 * pixels + 1), tf.int32) - pixels  # [B, 2]
        for axis, offset in zip(leaf.side_axes, tf.unstack(offsets, axis=1), strict=True):
            side = images.shape[axis]
            sources = tf.clip_by_value(tf.range(side) + offset[:, None], 0, side - 1)
            images = tf.gather(images, sources, axis=images.shape.rank + axis, batch_dims=1)
        shifted[index] = images
    return window.with_observations(shifted)
