"""A graph whose weights have become constants computes what TensorFlow does."""

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from replayforge.policy import graph as graphs
from replayforge.policy.constant_weights import ConstantWeights
from replayforge.policy.graph import ActingGraph

SHAPES = {"weight_0": (3, 3, 3, 3), "weight_1": (3,), "weight_2": (27, 4), "weight_3": (5,)}
FRAMES = np.random.default_rng(0).random((2, 5, 5, 3), np.float32)


def act(observation_0, exploration, weight_0, weight_1, weight_2, weight_3):
    """The kernel has one length on all axes, so a wrong transpose would still load."""
    features = tf.nn.conv2d(observation_0, weight_0, 1, "VALID") + weight_1
    outputs = tf.reshape(features, [2, 27]) @ weight_2
    return {"action": outputs + exploration + tf.reduce_sum(weight_0[0])}


@pytest.fixture(scope="module")
def model():
    shapes = SHAPES | {"observation_0": FRAMES.shape, "exploration": (2, 4)}
    inputs = {name: tf.TensorSpec(shape) for name, shape in shapes.items()}
    function = tf.function(act, autograph=False).get_concrete_function(**inputs)
    return tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()


@pytest.mark.parametrize("is_refused", [False, True])
@pytest.mark.parametrize(("least_bytes", "calls"), [(1, 1), (10_000, 1), (10_000, 64)])
def test_each_set_of_weights_replaces_the_last(
    model, monkeypatch, caplog, is_refused, least_bytes, calls
):
    """The weights take 788 bytes, which become constants sooner if each set has many calls."""
    monkeypatch.setattr(graphs, "CONSTANT_WEIGHTS_BYTES", least_bytes)
    if is_refused:
        monkeypatch.setattr(ConstantWeights, "model", lambda *_: b"not a model")
    graph, rng = ActingGraph(model, calls_per_load=calls), np.random.default_rng(1)
    for dtype in (np.float32, np.float16):
        weights = {name: rng.normal(size=shape).astype(dtype) for name, shape in SHAPES.items()}
        graph.load_weights(safetensors.numpy.save(weights))
        expected = act(FRAMES, 0.0, **{name: np.float32(x) for name, x in weights.items()})
        found = graph([FRAMES], None, [0, 0], None).action
        assert found == pytest.approx(expected["action"].numpy(), abs=1e-4)
    assert caplog.text.count("cannot take constant weights") == (
        is_refused and least_bytes < 788 * calls
    )
