"""The processes that the local backend starts."""

import json

import psutil

from harness.site import tiny_spec, until
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.local import LocalBackend
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings


def test_only_learners_see_gpus_and_no_worker_sees_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    monkeypatch.setenv("REPLAYFORGE_TOKEN", "secret")
    monkeypatch.setenv("REPLAYFORGE_DATABASE_URL", "secret")
    spec = ExperimentSpec.model_validate(tiny_spec() | {"learner": {"replicas": 2, "gpus": 1}})
    settings, run = Settings(data_dir=tmp_path), Record(spec=spec, gpus=["4", "6"])
    backend = LocalBackend(settings, f"unix://{tmp_path}/absent")  # so the workers stay and wait
    roles = [(Role.ACTOR, 0), (Role.LEARNER, 0), (Role.LEARNER, 1)]
    workers = [WorkerId(run.id, role, rank, 1) for role, rank in roles]
    backend.launch(run, workers)
    try:
        until(lambda: backend.observe(workers[0]).pid)
        successor = LocalBackend(settings, "")
        processes = [psutil.Process(successor.observe(worker).pid) for worker in workers]
        seen = [until(process.environ) for process in processes]
    finally:
        for worker in workers:
            backend.stop(worker, force=True)
    assert "SIGKILL" in until(lambda: backend.observe(workers[0]).exit_description)
    until(lambda: not any(backend.observe(worker).is_alive for worker in workers))
    backend.close()
    assert [environment["CUDA_VISIBLE_DEVICES"] for environment in seen] == ["", "4", "6"]
    assert not any("secret" in environment.values() for environment in seen)
    assert "TF_CONFIG" not in seen[0]
    first, second = (json.loads(environment["TF_CONFIG"]) for environment in seen[1:])
    assert first["cluster"] == second["cluster"] and len(set(first["cluster"]["worker"])) == 2
    assert (first["task"]["index"], second["task"]["index"]) == (0, 1)
