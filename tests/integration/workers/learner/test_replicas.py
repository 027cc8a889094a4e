"""Two replicas against one, on the same batches. SGD, since Adam would hide a wrong scale."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from harness import CHECKOUT
from replayforge.protocol.messages import Assignment
from tests.support.parts import fixed_batches, new_trainer, two_devices, values_of, warm_up
from tests.support.replica import results_of

SHARED = {"optimizer": "sgd", "learning_rate": 0.05, "l2": 0.01, "batch_size": 64}
EVERYTHING_ON = {
    "kwargs": {"observations": "nested", "masked": True},
    "agent": SHARED
    | {
        "type": "rainbow",
        "max_gradient_norm": None,
        "target_every_updates": 2,
        "network": {"hidden": [8], "recurrent": {"units": 8}, "normalize_observations": True},
    },
    "replay": {"sequence_length": 4, "burn_in": 2},
}
CLIPPED_SAC = {
    "kwargs": {"actions": "continuous"},
    "agent": SHARED | {"type": "sac", "max_gradient_norm": 0.1},
}


def on_one_device(new_run, case):
    run = warm_up(new_run("Shapes", **case, learner={"replicas": 2}))
    trainer = new_trainer(run)
    batches, start = fixed_batches(run, trainer), values_of(trainer)
    results = results_of(trainer, batches)
    assert (
        max(np.abs(results[name] - start[name]).max() for name in start if "opt" not in name) > 1e-3
    )
    return run, batches, results


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], 1e-4, 1e-6, err_msg=name)


def on_two_devices(run, batches):
    strategy = two_devices()
    trainer = new_trainer(run, strategy)
    results = results_of(trainer, batches)
    for variable in trainer.variables().values():
        np.testing.assert_array_equal(*strategy.experimental_local_results(variable.value))
    return results


def in_two_processes(run, batches, folder):
    assignment = Assignment(spec=run.spec, environment=run.environment)
    (folder / "assignment.json").write_text(assignment.model_dump_json())
    np.savez(folder / "batches.npz", **batches.sampled, weights=batches.weights)
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (a, b)]}
    processes = []
    try:
        for rank in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})
            command = [sys.executable, "-m", "tests.support.replica", folder, str(rank)]
            environment = os.environ | {"TF_CONFIG": config}
            processes.append(subprocess.Popen(command, env=environment, cwd=CHECKOUT))
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    results = [dict(np.load(folder / f"results-{rank}.npz")) for rank in range(2)]
    priorities = np.hstack([each.pop("priorities") for each in results])
    assert_close(*results)
    return results[0] | {"priorities": priorities}


def test_two_replicas_of_either_kind_match_one_with_every_feature_on(new_run, tmp_path):
    run, batches, expected = on_one_device(new_run, EVERYTHING_ON)
    assert_close(in_two_processes(run, batches, tmp_path), expected)
    assert_close(on_two_devices(run, batches), expected)


def test_two_devices_match_one_with_noise_per_row_and_clipping(new_run):
    run, batches, expected = on_one_device(new_run, CLIPPED_SAC)
    assert expected["critics_gradient_norm"].min() > 0.1
    assert_close(on_two_devices(run, batches), expected)


@pytest.mark.exhaustive
def test_two_processes_match_one_with_noise_per_row_and_clipping(new_run, tmp_path):
    run, batches, expected = on_one_device(new_run, CLIPPED_SAC)
    assert_close(in_two_processes(run, batches, tmp_path), expected)
