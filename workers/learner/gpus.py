"""Selects and configures the GPUs that TensorFlow uses.

Run as a script, this module smoke-tests one device.
"""

import logging
import os
import subprocess
import sys
from functools import cache
from typing import Literal

import tensorflow as tf

from replayforge.api_schema.status import LearnerDevice

log = logging.getLogger(__name__)

_MIN_CAPABILITY = (7, 5)  # the compute capability that cuDNN 9.11 and later need
_SMOKE_TEST_SECONDS = 120


@cache
def select_gpus(wanted: int | Literal["auto"]) -> str | None:
    """Makes only the wanted GPUs visible. Must run before any TensorFlow operation. With `auto`,
    returns the reason if the GPU that the backend assigned is unusable."""
    found = tf.config.list_physical_devices("GPU")
    why_unusable = _why_unusable(found) if wanted == "auto" else None
    chosen = [] if why_unusable else found[: 1 if wanted == "auto" else wanted]
    if found:
        tf.config.set_visible_devices(chosen, "GPU")
    for gpu in chosen:  # by default, TensorFlow takes all of a GPU's memory at once
        tf.config.experimental.set_memory_growth(gpu, True)
    if chosen:
        use_full_float32()
    return why_unusable


def use_full_float32() -> None:
    """Turns off TF32, with which matmuls and convolutions keep only 10 bits of the mantissa."""
    tf.config.experimental.enable_tensor_float_32_execution(False)


def describe_device(processes: int, why_no_gpu: str | None) -> LearnerDevice:
    if gpus := tf.config.get_visible_devices("GPU"):
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name")
        return LearnerDevice(kind="gpu", count=processes * len(gpus), name=name)
    return LearnerDevice(kind="cpu", count=processes, message=why_no_gpu)


def smoke_test(device: str) -> str | None:
    """Smoke-tests a device, and returns the error if it fails. The test runs in a child process,
    since a failure may abort the process, and TensorFlow never releases a GPU that it has used."""
    command = [sys.executable, "-P", "-m", __name__, device]
    environment = os.environ | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    try:
        result = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            errors="replace",
            timeout=_SMOKE_TEST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"the test took more than {_SMOKE_TEST_SECONDS} s"
    if not result.returncode:
        return None
    log.warning("A smoke test of %s failed:\n%s", device, result.stderr)
    return result.stdout.strip() or f"exit code {result.returncode}"


def _why_unusable(found: list[tf.config.PhysicalDevice]) -> str | None:
    if not found:
        if not os.environ.get("CUDA_VISIBLE_DEVICES"):  # the backend assigned no GPU
            return None
        return (
            "TensorFlow does not find the GPU that it was given. It needs NVIDIA's driver, and "
            'the cuda extra: `pip install ".[cuda]"`, or an image built with EXTRAS=cuda.'
        )
    if (error := smoke_test("GPU:0")) is None:
        return None
    details = tf.config.experimental.get_device_details(found[0])
    name, capability = details.get("device_name", "GPU"), details.get("compute_capability")
    if capability and capability < _MIN_CAPABILITY:
        has, needs = (".".join(map(str, each)) for each in (capability, _MIN_CAPABILITY))
        return f"The {name} has compute capability {has}, and cuDNN needs {needs}."
    return f"A smoke test of the {name} failed (see the learner's log): {error}"


def _run_on_device(device: str) -> None:
    """Exercises the driver, XLA's compiler and its maths library, cuBLAS and cuDNN."""

    @tf.function(jit_compile=True, autograph=False)
    def compute(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        features = tf.reshape(tf.nn.conv2d(images, kernel, 1, "SAME"), [32, -1])
        return tf.math.log1p(tf.matmul(features, features, transpose_b=True))

    tf.config.set_soft_device_placement(False)
    with tf.device(device):
        compute(tf.ones([32, 8, 8, 4]), tf.ones([3, 3, 4, 8])).numpy()


if __name__ == "__main__":
    try:
        _run_on_device(sys.argv[1])
    except Exception as failure:
        print(" ".join(str(failure).split())[:300])
        raise
