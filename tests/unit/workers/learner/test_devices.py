"""What can be known of the learner's use of GPUs and cores without a GPU."""

import os
import re

import pytest
import tensorflow as tf

from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.sections.resources import LearnerSpec
from replayforge.workers.learner import gpus
from replayforge.workers.learner.devices import limit_threads
from tests.support.agents import new_builder


def test_auto_is_the_default_and_counts_as_one_device():
    assert (LearnerSpec().gpus, LearnerSpec(replicas=3).devices) == ("auto", 3)


@pytest.mark.parametrize("value", ["all", -1, 17, True, 0.5, None])
def test_a_bad_number_of_gpus_gets_one_message(value):
    with pytest.raises(InvalidInput, match=r"^gpus: should be auto, or .* 0 to 16 \(got .*\)$"):
        validate(LearnerSpec, {"gpus": value})


def test_xla_is_told_to_multiply_and_convolve_in_full_float32():
    def precisions():
        @tf.function(jit_compile=True)
        def gradients(images, kernel, weights):
            with tf.GradientTape() as tape:
                tape.watch([images, kernel, weights])
                features = tf.nn.conv2d(images, kernel, 1, "SAME")
                outputs = tf.einsum("bi,oi->bo", tf.reshape(features, [-1, 2]) @ weights, weights)
            return outputs, tape.gradient(outputs, [images, kernel, weights])

        inputs = tf.ones([1, 4, 4, 2]), tf.ones([3, 3, 2, 2]), tf.ones([2, 2])
        program = gradients.experimental_get_compiler_ir(*inputs)("hlo")
        products = re.findall(r" (?:dot|convolution)\(.*", program)
        return ["operand_precision={highest,highest}" in product for product in products]

    assert precisions() == [False] * 9
    gpus.use_full_float32()
    try:
        assert precisions() == [True] * 9
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)


@pytest.mark.parametrize(
    ("width", "cpus", "threads"),
    [
        (1024, None, ["8", "8"]),
        (1024, 2.5, ["3", "3"]),
        (1024, 64, ["8", "8"]),
        (16, 4, ["1", "4"]),
    ],
)
def test_cpus_set_tensorflows_threads(monkeypatch, width, cpus, threads):
    builder = new_builder({"network": {"hidden": [width]}}, learner={"cpus": cpus})
    monkeypatch.setattr("replayforge.workers.learner.devices.usable_cores", lambda: 8)
    monkeypatch.setattr(os, "environ", {})
    limit_threads(builder.spec, builder.environment)
    assert [os.environ[f"TF_NUM_{kind}_THREADS"] for kind in ("INTRAOP", "INTEROP")] == threads
