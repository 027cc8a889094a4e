"""Augmenting the images of a window."""

import tensorflow as tf

from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.workers.ops.noise import Noise
from replayforge.workers.ops.window import Window


def shifted(window: Window, environment: EnvironmentSpec, pixels: int, noise: Noise) -> Window:
    """Moves each window's images by up to `pixels` each way, and repeats the edge in the gap.
    All of a window's frames move alike, or stacks and memories would see motion that was not."""
    moved = {}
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
        moved[index] = images
    return window.showing(moved)
