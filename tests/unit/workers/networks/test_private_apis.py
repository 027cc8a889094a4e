"""Fails when an upgrade of Keras or TensorFlow moves a private API, or changes what it does."""

import re

import keras
import tensorflow as tf

from harness import CHECKOUT
from replayforge.workers.networks import private_apis


def test_nested_layers_are_found():
    inner = keras.layers.Dense(1)
    outer = keras.Sequential([keras.layers.TimeDistributed(inner)])
    found = private_apis.flatten_layers(outer)
    assert found[0] is outer and inner in found


def test_the_barrier_reaches_xla_and_changes_no_value():
    function = tf.function(private_apis.optimization_barrier, jit_compile=True, autograph=False)
    values = tf.constant([1.0, 2.0])
    assert "opt-barrier" in function.experimental_get_compiler_ir(values)("hlo")
    assert function(values).numpy().tolist() == [1, 2]


def test_unseeded_draws_take_the_given_generator_until_the_block_ends():
    generator = keras.random.SeedGenerator(7)
    with private_apis.global_seed_generator(generator):
        draw = keras.random.uniform([])
    assert draw == keras.random.uniform([], seed=keras.random.SeedGenerator(7))
    state = generator.state.numpy().tolist()
    keras.random.uniform([])
    assert generator.state.numpy().tolist() == state


def test_eager_operations_are_watched_until_the_block_ends():
    seen, matrix = [], tf.ones([2, 3])
    with private_apis.watching_eager_ops(
        lambda kind, outputs: seen.append((kind, outputs[0].shape))
    ):
        tf.matmul(matrix, matrix, transpose_b=True)
    tf.exp(matrix)
    assert seen == [("MatMul", [2, 2])]


def test_no_other_source_file_imports_a_private_module():
    private = re.compile(r"\b(keras\.src|tensorflow\.(python|compiler|core))\b")
    folders = ("api_schema", "replayforge", "service", "workers")
    paths = [path for folder in folders for path in (CHECKOUT / folder).rglob("*.py")]
    assert {path.name for path in paths if private.search(path.read_text())} == {"private_apis.py"}
