"""Measures the learner rows of `make benchmark` on one GPU, beside the same machine's CPU."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks.speed import training
from benchmarks.speed.experiments import forget_settings, run_experiment
from benchmarks.speed.findings import REPEATS, figure, table

RESULTS = Path(__file__).parents[1] / ".results" / "gpu"
ROWS = {"dqn": training.DQN, "sac": training.SAC, "minatar": training.MINATAR}
_COUNT_GPUS = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
_NO_GPU = (
    "TensorFlow finds no GPU, so nothing was measured. It needs an NVIDIA card, its driver, and "
    "the cuda extra: `.tools/bin/uv sync --locked --extra cuda`."
)


class Timing(NamedTuple):
    device: str
    updates_per_second: float
    outside_update_share: float


def count_gpus() -> int:
    """Asks a child process, so that this one holds no GPU memory."""
    found = subprocess.run([sys.executable, "-c", _COUNT_GPUS], capture_output=True, text=True)
    if found.returncode:
        raise RuntimeError(f"TensorFlow does not load:\n{found.stderr[-4000:]}")
    return int(found.stdout.split()[-1])


def time_run(work: training.Work, seed: int, gpus: int) -> Timing:
    """A run that asks for a number of GPUs fails without them, and never falls back on the CPU."""
    result = run_experiment(work.spec(seed) | {"learner": {"gpus": gpus}})
    device = result.experiment["device"]
    outside = mean(point["values"]["outside_update_share"] for point in result.steady_points[1:])
    return Timing(device.get("name") or device["kind"], result.per_second("updates"), outside)


def measure(name: str) -> tuple[str, ...]:
    """Returns the row's cells, and saves its timings."""
    print(f"Measuring {name}", file=sys.stderr)
    work = ROWS[name].work
    rounds = [(time_run(work, seed, 1), time_run(work, seed, 0)) for seed in range(REPEATS)]
    saved = [{"gpu": gpu._asdict(), "cpu": cpu._asdict()} for gpu, cpu in rounds]
    (RESULTS / f"{name}.json").write_text(json.dumps(saved, indent=1))
    on_gpu, on_cpu = zip(*rounds, strict=True)
    gpu, cpu = (median(x.updates_per_second for x in side) for side in (on_gpu, on_cpu))
    outside = median(x.outside_update_share for x in on_gpu)
    cells = figure(gpu), figure(cpu), f"{gpu / cpu:.2f}", f"{outside:.0%}"
    return ROWS[name].title, on_gpu[0].device, *cells


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := set(names) - set(ROWS):
        parser.error(f"no row is called {min(unknown)}; there are {', '.join(ROWS)}")
    if not count_gpus():
        print(_NO_GPU, file=sys.stderr)
        return 1
    forget_settings()
    RESULTS.mkdir(parents=True, exist_ok=True)
    header = ("Work", "GPU", "Updates/s", "On the CPU", "Ratio", "Time outside the GPU's update")
    print(table(header, map(measure, names)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
