"""The local backend's fork servers."""

import os
from contextlib import closing

import psutil

from harness import CHECKOUT
from harness.site import reach, tiny_spec, until, worker
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.local import LocalBackend
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings


def test_a_server_whose_code_has_changed_forks_no_more_and_is_replaced(tmp_path, monkeypatch):
    module = tmp_path / "sitecustomize.py"  # which every Python process loads
    module.symlink_to(CHECKOUT / "service/__init__.py")  # an old file, as new ones count as changed
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{CHECKOUT}")
    run = Record(spec=ExperimentSpec.model_validate(tiny_spec()))
    actors = [WorkerId(run.id, Role.ACTOR, rank, 1) for rank in range(4)]
    absent = f"unix://{tmp_path}/absent"  # so the workers stay and wait

    def launch(actor):
        backend.launch(run, [actor])
        return psutil.Process(until(lambda: backend.observe(actor).pid))

    with closing(LocalBackend(Settings(data_dir=tmp_path / "data"), absent)) as backend:
        try:
            backend.launch(run, actors[:1])
            backend.stop(actors[0], force=False)  # while the server loads
            assert backend.observe(actors[0]).was_asked_to_stop
            first = launch(actors[1])
            assert first.cmdline()[1:8] == actors[1].arguments()
            module.unlink()
            module.symlink_to(CHECKOUT / "workers/__init__.py")
            parents = [first.ppid(), launch(actors[2]).ppid(), launch(actors[3]).ppid()]
            assert parents[1] == os.getpid() and len(set(parents)) == 3
        finally:
            for actor in actors:
                backend.stop(actor, force=True)
        assert "SIGKILL" in until(lambda: backend.observe(actors[1]).exit_description)


def test_no_server_outlives_a_killed_controller_and_its_forks_do(site, redis_url):
    def servers():
        return [x for x in site.processes() if "fork_server" in str(x.info["cmdline"])]

    controller, client = site.serve(redis_url=redis_url)
    assert servers() == []
    experiment_id = client.submit(tiny_spec(hang=True, says="été"))["id"]
    experiment = reach(client, experiment_id, lambda x: worker(x, "probe").get("pid"))
    probe = psutil.Process(worker(experiment, "probe")["pid"])
    assert len(servers()) == 2 and probe.parent() in servers()
    until(lambda: "probe-0 | été" in client.logs(experiment_id))
    controller.kill()
    until(lambda: not servers())
    assert site.workers() == [probe]
    probe.kill()
    until(lambda: not site.processes())
