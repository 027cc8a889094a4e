"""Runs saved updates on JAX's default device, checks them against the CPU, and times them.

Needs only JAX, NumPy and `saved_update.py`. Exits with 1 if a result is wrong.
"""

import argparse
import math
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from jaxlib.xla_client import DeviceList
from saved_update import SavedUpdate, draw_all

TOLERANCE = 0.01
_ROUNDS = 3


class LoadedUpdate:
    """Each call starts from the variables that the last one left on the device."""

    def __init__(self, saved: SavedUpdate, inputs: list[np.ndarray], device: Any) -> None:
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        self._executable = device.client.compile_and_load(
            saved.program, DeviceList((device,)), options
        )
        self._outputs = saved.outputs
        # A call may overwrite its arguments, and on a CPU `device_put` may share NumPy's memory.
        self._arguments = [jax.device_put(x, device).copy() for x in inputs]

    def __call__(self) -> list[jax.Array]:
        results = self._executable.execute(self._arguments)
        for output, result in zip(self._outputs, results, strict=True):
            if output.replaces is not None:
                self._arguments[output.replaces] = result
        return results

    def seconds_each(self, calls: int) -> float:
        started = time.perf_counter()
        for _ in range(calls):
            results = self()
        jax.block_until_ready(results)
        return (time.perf_counter() - started) / calls


def measure(folder: Path, device: Any, seconds: float) -> bool:
    """Prints one row. False if the update's results are not the CPU's."""
    saved = SavedUpdate.read(folder)
    inputs = draw_all(saved.inputs)
    started = time.perf_counter()
    update = LoadedUpdate(saved, inputs, device)
    compile_seconds = time.perf_counter() - started
    error, worst = max(
        (output.error(np.asarray(result), inputs), output.name)
        for output, result in zip(saved.outputs, update(), strict=True)
    )
    speed = "not timed", ""
    if seconds:
        calls = math.ceil(seconds / _ROUNDS / update.seconds_each(1))
        each = median(update.seconds_each(calls) for _ in range(_ROUNDS))
        speed = f"{1e3 * each:.2f}", f"{1 / each:.1f}"
    verdict = "agrees" if error <= TOLERANCE else "**differs**"
    cells = saved.title, verdict, f"{error:.1e}, in {worst}", f"{compile_seconds:.1f}"
    print("|", " | ".join([*cells, *speed]), "|", flush=True)
    return error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="default: those beside this script")
    parser.add_argument("--seconds", type=float, default=6, help="of timing each; 0 only checks")
    arguments = parser.parse_args()
    beside = sorted(path.parent for path in Path(__file__).parent.glob("*/manifest.json"))
    if not (folders := arguments.folders or beside):
        parser.error("no saved update is here; run python -m benchmarks.gpu.save_updates")
    jax.config.update("jax_enable_x64", True)  # for counters, and the normalizer's sums
    device = jax.devices()[0]
    is_cpu = device.platform == "cpu"
    print(f"JAX {jax.__version__}, on {'the CPU: it has no GPU' if is_cpu else device.device_kind}")
    print("\n| Update | Result | Largest error | Seconds to compile | ms | Updates/s |")
    print("|---" * 6 + "|")
    agreed = [measure(folder, device, arguments.seconds) for folder in folders]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
