"""How the encoder reads images."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box

from replayforge.workers.envs.spaces import describe_observations
from replayforge.workers.networks.encoder import Encoder, channels_last
from tests.support.agents import new_builder
from tests.support.image_layouts import LAYOUTS


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "high"), [(np.uint8, 255), (np.float32, 1), (np.float32, 255)])
def test_every_layout_gives_the_same_picture_scaled_once(layout, dtype, high):
    arrange, is_first, frames = LAYOUTS[layout]
    pixels = np.random.default_rng(0).integers(256, size=(4, 84, 60, 3))
    observation = (arrange(pixels) * high / 255).astype(dtype)
    (leaf,) = describe_observations(Box(0, high, observation.shape, dtype))
    assert (leaf.kind, leaf.channels_first, leaf.dtype) == ("image", is_first, np.dtype(dtype).name)

    stack = tf.constant(observation[None, None])
    assert channels_last(leaf, stack).shape == (1, 84, 60, 3 * frames)
    environment = new_builder({}, leaves=[leaf]).environment
    seen = (
        Encoder(environment, [0], "dqn", None).flatten([stack]).numpy().reshape(84, 60, frames, 3)
    )
    np.testing.assert_allclose(seen, pixels[:frames].transpose(1, 2, 0, 3) / 255, atol=1e-6)
