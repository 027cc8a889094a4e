import numpy as np
import pytest
import tensorflow as tf

from replayforge.workers.networks import training_mode
from replayforge.workers.ops.noise import FedNoise
from tests.support.agents import CONTINUOUS, new_builder, random_windows


@pytest.mark.parametrize("agent_type", ["rce", "sqil"])
def test_batch_normalization_keeps_examples_apart_from_replay(agent_type):
    network = {"hidden": [4], "encoder": {"import": "tests.support.keras_parts:batch_norm"}}
    options = {"type": agent_type, "network": network}
    builder = new_builder(options, CONTINUOUS, data={"examples": "a"})
    agent, rows = builder.build(), random_windows(builder, 32)
    rows["example_0"] = np.full((32, 3), 5, np.float32)
    window = builder.window(tf.nest.map_structure(tf.constant, rows))
    batch = agent.batch(window, FedNoise(window.size, {}))
    with training_mode.training(agent.torso.encoder.layers()):
        features, examples = agent.algorithm.features_and_examples(batch)
    # Two equal groups that lie far apart are normalised to -1 and 1.
    assert (np.mean(features), np.mean(examples)) == pytest.approx((-1, 1), abs=0.05)
