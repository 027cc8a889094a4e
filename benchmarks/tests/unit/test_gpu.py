"""The saved updates, and the check of their results. Nothing here is timed."""

import math
import re
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.gpu import __main__ as rows
from benchmarks.gpu.saved_update import Input, Output, SavedUpdate, draw_all, sample
from harness import CHECKOUT

JAX_PYTHON = CHECKOUT / "benchmarks/.peers/sbx/bin/python"
TINY = {
    "env": {"id": "CartPole-v1"},
    "agent": {"type": "dqn", "batch_size": 8, "adam_epsilon": 1e-4, "network": {"hidden": [1100]}},
    "stop": {"updates": 100},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from benchmarks.gpu import save_updates  # loads TensorFlow

    folder = tmp_path_factory.mktemp("update")
    save_updates.compile_update("Tiny", save_updates.builder_of(TINY)).write(folder)
    return folder


def test_without_a_gpu_the_rows_say_so_and_measure_nothing(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpu"])
    monkeypatch.setattr(rows, "count_gpus", lambda: 0)
    assert rows.main() == 1
    printed = capsys.readouterr()
    assert "finds no GPU" in printed.err and not printed.out


def test_a_large_input_is_drawn_again_at_the_scale_of_each_of_its_parts():
    rng = np.random.default_rng(0)
    array = np.float32([rng.normal(5, 0.01, 10240), rng.normal(0, 30, 10240), np.zeros(10240)])
    stored = Input.like("weights", array)
    drawn = stored.draw(seed=3)
    assert stored.stored.nbytes < array.nbytes / 100
    assert drawn.mean(axis=1) == pytest.approx([5, 0, 0], abs=1.5)
    assert drawn.std(axis=1) == pytest.approx([0.01, 30, 0], rel=0.05)


def test_a_variable_is_judged_by_its_change():
    before = np.linspace(1, 2, 10_000, dtype=np.float32)
    output = Output("kernel", 0, sample(before + np.float32(1e-3)))
    assert output.error(before + np.float32(1e-3), [before]) == 0
    assert output.error(before + np.float32(1.1e-3), [before]) == pytest.approx(0.1, abs=0.01)
    assert output.error(before, [before]) == pytest.approx(1, abs=0.01)
    assert output.error(before * np.nan, [before]) == math.inf


def test_the_program_has_the_saved_inputs_and_outputs_and_nothing_for_a_cpu(folder):
    saved = SavedUpdate.read(folder)
    inputs = draw_all(saved.inputs)
    taken, given = re.search(r"@main\((.*)\) -> \((.*)\)", saved.program).groups()

    def shapes(types):
        found = re.findall(r"tensor<((?:\d+x)*)", types)
        return [tuple(map(int, shape.split("x")[:-1])) for shape in found]

    assert shapes(taken) == [x.shape for x in inputs]
    moved = []
    for output, shape in zip(saved.outputs, shapes(given), strict=True):
        if output.replaces is not None:
            assert shape == inputs[output.replaces].shape
            moved.append(output.error(inputs[output.replaces], inputs))
    assert max(moved) > 0.9
    assert "optimization_barrier" not in saved.program


@pytest.mark.exhaustive
@pytest.mark.skipif(not JAX_PYTHON.exists(), reason="JAX comes with `make benchmark ROWS=dqn`")
def test_jax_agrees_with_the_saved_results_and_not_with_others(folder, tmp_path):
    def run(folder):
        script = CHECKOUT / "benchmarks/gpu/run_updates.py"
        command = [JAX_PYTHON, script, folder, "--seconds", "0.1"]
        finished = subprocess.run(command, capture_output=True, text=True)
        return finished.returncode, finished.stdout.splitlines()[-1].split(" | ")[1]

    assert run(folder) == (0, "agrees")
    saved = SavedUpdate.read(folder)
    saved.outputs[0].expected[:] *= 1.05
    saved.write(tmp_path)
    assert run(tmp_path) == (1, "**differs**")
