import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box

from harness.examples import example
from harness.lockstep import Run
from replayforge.protocol.keys import Keys
from replayforge.workers.envs.spaces import describe_observations
from replayforge.workers.learner.agent_builder import AgentBuilder
from replayforge.workers.networks.encoder import Encoder, channels_last
from tests.support.parts import follow, warm_up

# From [frames, height, width, colours] to each layout, whether channels come first, and frames.
LAYOUTS = {
    "channels last": (lambda x: x[0], False, 1),
    "channels first": (lambda x: x[0].transpose(2, 0, 1), True, 1),
    "stacked colour": (lambda x: x, False, 4),
    "stacked colour, channels first": (lambda x: x.transpose(0, 3, 1, 2), True, 4),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "high"), [(np.uint8, 255), (np.float32, 1), (np.float32, 255)])
def test_every_layout_gives_the_same_picture_scaled_once(new_run, layout, dtype, high):
    arrange, is_first, frames = LAYOUTS[layout]
    pixels = np.random.default_rng(0).integers(256, size=(4, 84, 60, 3))
    observation = (arrange(pixels) * high / 255).astype(dtype)
    (leaf,) = describe_observations(Box(0, high, observation.shape, dtype))
    assert (leaf.kind, leaf.channels_first, leaf.dtype) == ("image", is_first, np.dtype(dtype).name)

    stack = tf.constant(observation[None, None])
    assert channels_last(leaf, stack).shape == (1, 84, 60, 3 * frames)
    environment = new_run("Count").probe().environment.model_copy(update={"observations": [leaf]})
    seen = (
        Encoder(environment, [0], "dqn", None).flatten([stack]).numpy().reshape(84, 60, frames, 3)
    )
    np.testing.assert_allclose(seen, pixels[:frames].transpose(1, 2, 0, 3) / 255, atol=1e-6)


@pytest.fixture
def example_run(redis_url, tmp_path):
    """An example as it is, but for its budget."""

    def make(name):
        spec = example(
            name,
            replay={"warmup_steps": 400, "capacity": 2000},
            evaluation={"episodes": 1, "max_episode_steps": 50},
        )
        runs.append(Run(redis_url, str(tmp_path), spec | {"stop": {"updates": 5}}))
        return runs[-1]

    runs = []
    yield make
    runs[0].control.close()


def test_atari_is_one_setting_and_each_frame_is_stored_once_as_bytes(example_run):
    run = warm_up(example_run("pong"))
    (leaf,) = run.environment.observations
    assert (leaf.shape, leaf.dtype, run.environment.frame_stack) == ([84, 84], "uint8", 4)
    frames = run.rows()["observation_0"]
    assert (frames.shape, frames.dtype) == ((400 + 4, 84, 84), np.uint8)
    assert run.client.memory_usage(Keys.of(run.id).chunks, samples=0) < frames.nbytes / 4

    builder = AgentBuilder(run.spec, run.environment)
    rows = follow(run).table.store.windows(np.array([12]), builder.shape)
    stacked = builder.window(tf.nest.map_structure(tf.constant, rows)).frames(0, 1)[0]
    assert (stacked.numpy()[0] == frames[9:13]).all()


@pytest.mark.parametrize("name", ["minatar", pytest.param("pong", marks=pytest.mark.exhaustive)])
def test_the_pixel_examples_run(example_run, name):
    run = example_run(name).start().finish()
    assert run.environment.observations[0].kind == "image"
    assert (run.state.updates, len(run.reports("concluded"))) == (5, 1)
    assert np.isfinite(run.reports("measured")[-1].point.values["loss"])
