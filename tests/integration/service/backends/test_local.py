import json
import os
import stat
import subprocess
import sys
import time

import psutil
import pytest

from harness.site import until
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.keys import connect
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.local import LocalBackend
from replayforge.service.host.private_redis import PrivateRedis
from replayforge.service.host.processes import ProcessRef
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.machine import Machine
from replayforge.service.settings import Settings
from replayforge.system.cgroups import usable_cores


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


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9000000 100000"}, 64),
        ("2:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": 200, "cpu/cpu.cfs_period_us": 50}, 4),
        ("2:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 50}, 64),
    ],
)
def test_a_control_group_limits_the_machines_cores(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores


def test_only_learners_see_gpus_and_no_worker_sees_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    monkeypatch.setenv("REPLAYFORGE_TOKEN", "secret")
    monkeypatch.setenv("REPLAYFORGE_DATABASE_URL", "secret")
    settings, run = Settings(data_dir=tmp_path), record(replicas=2, gpus=1, holds=["4", "6"])
    backend = LocalBackend(settings, f"unix://{tmp_path}/absent")  # so the workers stay and wait
    roles = [(Role.ACTOR, 0), (Role.LEARNER, 0), (Role.LEARNER, 1)]
    workers = [WorkerId(run.id, role, rank, 1) for role, rank in roles]
    backend.launch(run, workers)
    try:
        successor = LocalBackend(settings, "")
        processes = [psutil.Process(successor.observe(worker).pid) for worker in workers]
        seen = [until(process.environ) for process in processes]
    finally:
        for worker in workers:
            backend.stop(worker, force=True)
    assert "SIGKILL" in until(lambda: backend.observe(workers[0]).exit_description)
    until(lambda: not any(backend.observe(worker).is_alive for worker in workers))
    assert [environment["CUDA_VISIBLE_DEVICES"] for environment in seen] == ["", "4", "6"]
    assert not any("secret" in environment.values() for environment in seen)
    assert "TF_CONFIG" not in seen[0]
    first, second = (json.loads(environment["TF_CONFIG"]) for environment in seen[1:])
    assert first["cluster"] == second["cluster"] and len(set(first["cluster"]["worker"])) == 2
    assert (first["task"]["index"], second["task"]["index"]) == (0, 1)


def test_a_reused_pid_is_not_taken_for_the_old_process():
    current = ProcessRef.of(os.getpid())
    assert ProcessRef.parse(str(current)).is_alive()
    assert not current._replace(started=current.started - 1).is_alive()


@pytest.mark.parametrize("name", ["with space", "long" * 40], ids=["short", "long"])
def test_the_private_redis_is_private_adopted_and_restarted(tmp_path, name):
    server = PrivateRedis(tmp_path / name)
    server.ensure_running()
    try:
        client = connect(server.url, retries=1)
        assert client.config_get("port") == {"port": "0"}
        socket = client.config_get("unixsocket")["unixsocket"]
        assert stat.S_IMODE(os.lstat(socket).st_mode) == 0o600
        first = ProcessRef.of(client.info()["process_id"])
        PrivateRedis(tmp_path / name).ensure_running()
        assert client.info()["process_id"] == first.pid
        first.signal(9)
        until(lambda: not first.is_alive())
        server.ensure_running()
        second = ProcessRef.of(client.info()["process_id"])
    finally:
        server.stop()
    assert not second.is_alive()


def test_the_private_redis_lingers_without_its_owner_and_then_ends(site):
    owner = (
        "from pathlib import Path\n"
        "from replayforge.service.host.private_redis import PrivateRedis\n"
        "PrivateRedis(Path('brief'), linger_seconds=0).ensure_running()\n"
        "PrivateRedis(Path('patient'), linger_seconds=600).ensure_running()\n"
    )
    subprocess.run([sys.executable, "-c", owner], cwd=site.root, check=True)
    patient = PrivateRedis(site.root / "patient")
    until(lambda: len(site.processes()) == 2)  # one server and its watchdog
    time.sleep(1.5)
    assert connect(patient.url).ping()
    patient.stop()
    PrivateRedis(site.root / "brief").stop()
