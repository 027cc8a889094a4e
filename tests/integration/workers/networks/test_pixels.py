import numpy as np
import pytest
import tensorflow as tf

from harness.examples import example
from harness.lockstep import Run
from replayforge.protocol.keys import Keys
from replayforge.workers.learner.agent_builder import AgentBuilder
from tests.support.parts import follow, warm_up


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
