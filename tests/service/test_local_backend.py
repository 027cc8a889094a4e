import json
import os
import stat
import subprocess
import sys
import time

import psutil
import pytest

from replayforge._api_schema.spec import ExperimentSpec
from replayforge._api_schema.status import Role
from replayforge._exchange.keys import connect
from replayforge._exchange.messages import WorkerId
from replayforge._service.backends.local import LocalBackend
from replayforge._service.backends.machine import Machine
from replayforge._service.private_redis import PrivateRedis
from replayforge._service.processes import ProcessRef
from replayforge._service.records import Record
from replayforge._service.settings import Settings
from tests.service.site import until


def record(actors=1, replicas=1, gpus=0, holds=()):
    spec = {
        "env": {"id": "A-v0"},
        "agent": {"type": "dqn"},
        "stop": {"seconds": 1},
        "actors": {"count": actors},
        "learner": {"replicas": replicas, "gpus": gpus},
    }
    return Record(spec=ExperimentSpec.model_validate(spec), gpus=list(holds))


@pytest.mark.parametrize(
    ("wanted", "active", "verdict", "reason", "gpus"),
    [
        (record(actors=50), [], "admit", "", ()),
        (record(actors=2), [record(actors=2)], "admit", "", ()),
        (record(actors=3), [record(actors=2)], "wait", "waiting_for_cores", ()),
        (record(replicas=2, gpus=1), [record(holds=["5"])], "admit", "", ("4", "6")),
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
    assert "SIGKILL" in until(lambda: backend.observe(workers[0]).last_words)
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
        "from replayforge._service.private_redis import PrivateRedis\n"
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
