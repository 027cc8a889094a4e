"""Which GPUs TensorFlow uses, and how.

Run as a module, it tries on a device what a learner needs of one.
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

_LEAST_CAPABILITY = (7, 5)  # of cuDNN, from its version 9.11 on
_TRIAL_SECONDS = 120


@cache
def select_gpus(wanted: int | Literal["auto"]) -> str | None:
    """Hides all others. Call it before TensorFlow runs anything. If `auto` was given a GPU that
    it cannot use, this returns why."""
    found = tf.config.list_physical_devices("GPU")
    why_not = _why_unusable(found) if wanted == "auto" else None
    chosen = [] if why_not else found[: 1 if wanted == "auto" else wanted]
    if found:
        tf.config.set_visible_devices(chosen, "GPU")
    for gpu in chosen:  # by default, TensorFlow takes all of a GPU's memory at once
        tf.config.experimental.set_memory_growth(gpu, True)
    if chosen:
        use_full_float32()
    return why_not


def use_full_float32() -> None:
    """From Ampere on, products and convolutions would keep only 10 bits of a mantissa (TF32)."""
    tf.config.experimental.enable_tensor_float_32_execution(False)


def describe_device(processes: int, why_no_gpu: str | None) -> LearnerDevice:
    if gpus := tf.config.get_visible_devices("GPU"):
        name = tf.config.experimental.get_device_details(gpus[0]).get("device_name")
        return LearnerDevice(kind="gpu", count=processes * len(gpus), name=name)
    return LearnerDevice(kind="cpu", count=processes, message=why_no_gpu)


def trial_error(device: str) -> str | None:
    """In a process of its own, since a failure may abort it, and since TensorFlow cannot give
    up a GPU that it has used."""
    command = [sys.executable, "-P", "-m", __name__, device]
    environment = os.environ | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", timeout=_TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"it took more than {_TRIAL_SECONDS} s"
    if not result.returncode:
        return None
    log.warning("A trial on %s failed:\n%s", device, result.stderr)
    return result.stdout.strip() or f"exit code {result.returncode}"


def _why_unusable(found: list[tf.config.PhysicalDevice]) -> str | None:
    if not found:
        if not os.environ.get("CUDA_VISIBLE_DEVICES"):  # it was given none
            return None
        return (
            "TensorFlow does not find the GPU that it was given. It needs NVIDIA's driver, and "
            'the cuda extra: `pip install ".[cuda]"`, or an image built with EXTRAS=cuda.'
        )
    if (error := trial_error("GPU:0")) is None:
        return None
    details = tf.config.experimental.get_device_details(found[0])
    name, capability = details.get("device_name", "GPU"), details.get("compute_capability")
    if capability and capability < _LEAST_CAPABILITY:
        has, needs = (".".join(map(str, each)) for each in (capability, _LEAST_CAPABILITY))
        return f"The {name} has compute capability {has}, and cuDNN needs {needs}."
    return f"A trial on the {name} failed, and the learner's log has more: {error}"


def _try_device(device: str) -> None:
    """Needs the driver, XLA's compiler and its maths library, cuBLAS and cuDNN."""

    @tf.function(jit_compile=True, autograph=False)
    def compute(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        features = tf.reshape(tf.nn.conv2d(images, kernel, 1, "SAME"), [32, -1])
        return tf.math.log1p(tf.matmul(features, features, transpose_b=True))

    tf.config.set_soft_device_placement(False)
    with tf.device(device):
        compute(tf.ones([32, 8, 8, 4]), tf.ones([3, 3, 4, 8])).numpy()


if __name__ == "__main__":
    try:
        _try_device(sys.argv[1])
    except Exception as failure:
        print(" ".join(str(failure).split())[:300])
        raise
