"""Which runs the machine's cores and GPUs admit."""

import pytest

from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.machine import Machine


def record(actors=1, replicas=1, gpus=0, holds=(), cpus=None):
    spec = {
        "env": {"id": "A-v0"},
        "agent": {"type": "dqn"},
        "stop": {"seconds": 1},
        "actors": {"count": actors},
        "learner": {"replicas": replicas, "gpus": gpus, "cpus": cpus},
    }
    return Record(spec=ExperimentSpec.model_validate(spec), gpus=list(holds))


@pytest.mark.parametrize(
    ("wanted", "active", "verdict", "reason", "gpus"),
    [
        (record(actors=50), [], "admit", "probing", ()),
        (record(actors=2), [record(actors=2)], "admit", "probing", ()),
        (record(actors=3), [record(actors=2)], "wait", "waiting_for_cores", ()),
        (record(actors=2), [record(cpus=2.5)], "wait", "waiting_for_cores", ()),
        (record(gpus="auto", actors=3), [record(actors=2)], "wait", "waiting_for_cores", ()),
        (record(replicas=2, gpus=1), [record(holds=["5"])], "admit", "probing", ("4", "6")),
        (record(gpus=3), [record(holds=["5"])], "wait", "waiting_for_gpus", ()),
        (record(replicas=2, gpus=2), [], "refuse", "gpus_unavailable", ()),
    ],
)
def test_the_queue_admits_what_the_machine_holds(
    monkeypatch, wanted, active, verdict, reason, gpus
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    admission = Machine(cores=6).admit(wanted.spec, active)
    assert (admission.verdict, admission.reason, admission.gpus) == (verdict, reason, gpus)


@pytest.mark.parametrize(
    ("visible", "held", "replicas", "gpus", "why"),
    [
        ("", [], 1, (), None),
        ("4,5,6", [], 1, ("4",), None),
        ("4,5,6", ["4"], 2, ("5", "6"), None),
        ("4,5,6", ["4", "5"], 2, (), "The learner needs 2 GPU(s); 1 of 3 are free."),
        (
            "4",
            [],
            2,
            (),
            "The learner needs one GPU for each of 2 replica(s), but this machine has 1.",
        ),
    ],
)
def test_auto_takes_a_gpu_for_every_replica_or_none(
    monkeypatch, visible, held, replicas, gpus, why
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    wanted = record(replicas=replicas, gpus="auto")
    admission = Machine(cores=6).admit(wanted.spec, [record(holds=held)])
    assert (admission.verdict, admission.gpus) == ("admit", gpus)
    assert admission.why_no_gpu.startswith(why) if why else admission.why_no_gpu is None


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    return install


def test_the_newest_gpu_is_given_first(nvidia_smi):
    nvidia_smi("echo 'GPU-a, 6.1'; echo 'GPU-b, [N/A]'; echo 'GPU-c, 8.9'; echo 'GPU-d, 12.0'")
    admission = Machine(cores=6).admit(record(gpus=3).spec, [])
    assert admission.gpus == ("GPU-d", "GPU-c", "GPU-a")


def test_a_broken_driver_is_named_and_refuses_only_a_run_that_needs_it(nvidia_smi):
    nvidia_smi("echo 'Driver/library version mismatch'; exit 18")
    auto, one = (Machine(cores=6).admit(record(gpus=gpus).spec, []) for gpus in ("auto", 1))
    assert (auto.verdict, auto.gpus, one.verdict) == ("admit", (), "refuse")
    assert "version mismatch" in auto.why_no_gpu and "version mismatch" in one.message
