"""Whole runs with the compiled trainer: repeatability, and what must not happen twice."""

import gc

import pytest

from harness.lockstep import RunFailed
from replayforge.policy import archive
from replayforge.policy.graph import ActingGraph
from replayforge.protocol.artifacts import unpack
from replayforge.workers.learner import checkpoint_writer
from replayforge.workers.learner.trainer import Trainer


def test_one_seed_gives_one_result(new_run):
    def weights():
        replay = {"priority_exponent": 0.5}
        run = new_run("CartPole-v1", agent={"noisy": True}, replay=replay, actors={"count": 2})
        run.start().finish()
        return unpack(run.artifacts.read(run.artifacts.policy("latest")))[archive.WEIGHTS]

    assert weights() == weights()


def test_nothing_is_traced_or_loaded_again_as_schedules_move(new_run, monkeypatch):
    calls = []

    def count_calls(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or original(*given))

    monkeypatch.setattr(checkpoint_writer, "_SEGMENT_BYTES", 2**16)  # so that segments fill up
    count_calls(Trainer, "_update")
    count_calls(ActingGraph, "__init__")
    run = new_run(
        "CartPole-v1",
        actors={"envs": 16},
        replay={"priority_exponent": 0.5, "samples_per_insert": 1, "capacity": 5000},
        evaluation={"every_env_steps": None},
        stop={"env_steps": 50_001},
    ).start()
    versions, steps, objects = set(), set(), {}
    while run.state.stop is None:
        if (ten_thousands := run.state.env_steps // 10_000) not in objects:
            gc.collect()
            objects[ten_thousands] = len(gc.get_objects())
        before = run.state.updates
        run.round()
        versions.add(run.state.policy_version)
        steps.add(run.state.updates - before)
    assert len(versions) > 20
    assert len(steps) > 1  # calls differ in their number of updates
    assert sorted(calls) == ["__init__", "_update"]
    assert run.state.replay_size <= 5000
    assert objects[4] - objects[1] < 200  # less than one for each chunk in between


def test_a_learner_never_falls_back_on_the_cpu(new_run):
    with pytest.raises(RunFailed, match="is 16, but TensorFlow sees"):
        new_run("Count", learner={"gpus": 16}).start().finish()
