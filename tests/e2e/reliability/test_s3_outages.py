"""A real S3 server behind a proxy that hangs up, answers with errors, or holds all bytes."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import s3fs

from harness.rig import serve, small_spec
from harness.servers import LOOPBACK, Proxy
from harness.site import reach, until
from replayforge import ApiError
from replayforge.api_schema.status import State
from replayforge.datasets.stored import StoredDataset
from replayforge.protocol.artifacts import MANIFEST, Artifacts, Manifest, pack
from replayforge.protocol.messages import Counters
from replayforge.protocol.storage import ArtifactsUnavailable, open_storage, retry_for, retrying
from replayforge.service.controller import folder_controller, own_controller
from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.settings import Settings
from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.runtime.fenced_artifacts import FencedArtifacts
from replayforge.workers.runtime.outages import OutageWaiter
from tests.support.idle_backend import Idle
from tests.support.redis_runs import SPEC, new_link, open_run

pytestmark = [pytest.mark.reliability, pytest.mark.timeout(1200)]
WAITS = "artifacts_unavailable"


def http_error(status):
    return f"HTTP/1.1 {status} Sorry\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()


@pytest.fixture
def proxy(store, monkeypatch):
    """A proxy in front of the S3 server, used by this process and its children."""
    with closing(Proxy(store.port)) as proxy:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        endpoint = {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{proxy.port}"}
        for name, value in (store.environment | endpoint).items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield proxy


@pytest.fixture
def url(store, proxy, tmp_path):
    return f"s3://{store.bucket}/{tmp_path.name}"


@pytest.mark.parametrize(
    "reply", [b"", *map(http_error, (429, 500, 502, 503))], ids=lambda reply: reply[9:12] or "none"
)
def test_no_call_takes_an_outage_for_a_missing_or_damaged_file(url, proxy, reply):
    with retrying(retry_for(0)):
        artifacts, dataset = Artifacts(url, "run"), StoredDataset(url, "dataset")
    name = "checkpoints/1.zip"
    calls = [
        lambda: artifacts.write(name, b"content"),
        lambda: artifacts.read(name),
        lambda: artifacts.is_intact(name),
        lambda: artifacts.manifest(name),
        lambda: artifacts.fingerprint(name),
        lambda: artifacts.delete(name),
        artifacts.checkpoints,
        artifacts.resume_point,
        artifacts.delete_all,
        lambda: dataset.write_part(0, {"position": np.arange(3)}),
        lambda: list(dataset.parts()),
        dataset.exists,
        dataset.delete,
    ]
    with proxy.refusing(reply):
        for call in calls:
            with pytest.raises(ArtifactsUnavailable):
                call()


def test_a_store_that_hangs_is_an_outage_too(url, proxy, monkeypatch):
    monkeypatch.setattr(s3fs.S3FileSystem, "read_timeout", 0.2)
    with retrying(retry_for(0)):
        fs, root = open_storage(url)
    proxy.cut()
    with pytest.raises(ArtifactsUnavailable, match="timeout"):
        fs.exists(root)


def test_a_worker_that_was_replaced_while_it_waited_writes_nothing(url, proxy, own_redis):
    control = open_run(own_redis)
    link = new_link(own_redis)
    with retrying(OutageWaiter(link, lambda: True)):
        artifacts = FencedArtifacts(url, link, lambda: True)
    with ThreadPoolExecutor(1) as executor, proxy.refusing():
        writing = executor.submit(artifacts.write, "policies/best.zip", b"stale")
        until(lambda: control.state().heartbeats["actor-0"].activity == WAITS)
        new_link(own_redis, attempt=2)
        with pytest.raises(Interrupted, match="replaced"):
            writing.result()
    with pytest.raises(FileNotFoundError):
        artifacts.read("policies/best.zip")


def test_the_controller_waits_to_start_or_erase_a_run(url, proxy, own_redis, tmp_path, monkeypatch):
    settings = Settings(data_dir=tmp_path, redis_url=own_redis.url, artifacts_url=url)
    monkeypatch.setattr("replayforge.service.controller.configured_backend", Idle)
    with folder_controller(settings) as controller:
        store = controller.context.store
        resumed = store.add(Record(spec=SPEC)).id
        deleted = store.add(
            Record(spec=SPEC, state=State.FAILED, requested_action=RequestedAction.DELETE)
        ).id
        manifest = Manifest(format_version=1, position=Counters(env_steps=700)).model_dump_json()
        for run in (resumed, deleted):
            Artifacts(url, run).write("checkpoints/1.zip", pack({MANIFEST: manifest.encode()}))
        with proxy.refusing():
            for _ in range(10):
                controller.run_pass()
            assert (store.get(resumed).state, store.get(resumed).reason) == ("queued", WAITS)
            assert [record.controller_error for record in store.unsettled()] == [None, None]
            with pytest.raises(OSError, match="Waits for the artifacts"):
                controller.settle([deleted])
        until(lambda: controller.run_pass() and store.get(resumed).progress.env_steps == 700)
        assert [(r.id, r.controller_error, r.redis_losses) for r in store.unsettled()] == [
            (resumed, None, 0)
        ]
        assert Artifacts(url, deleted).checkpoints() == []


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"AWS_ACCESS_KEY_ID": "other"}, "access key"),
        ({"AWS_SECRET_ACCESS_KEY": "other"}, "signature"),
        ({"REPLAYFORGE_ARTIFACTS_URL": "s3://missing/prefix"}, "bucket does not exist"),
    ],
)
def test_an_error_that_lasts_fails_the_run_with_its_cause(
    url, redis_url, tmp_path, monkeypatch, mistake, words
):
    for name, value in ({"REPLAYFORGE_ARTIFACTS_URL": url} | mistake).items():
        monkeypatch.setenv(name, value)
    with own_controller(Settings(data_dir=tmp_path, redis_url=redis_url), Idle) as controller:
        store = controller.context.store
        run = store.add(Record(spec=SPEC, command=controller.context.command)).id
        controller.run_pass()
        assert store.get(run).state == "failed" and words in store.get(run).message.lower()


def test_a_run_with_no_restart_to_spend_outlasts_outages(url, proxy, site):
    site.environment = {k: v for k, v in site.environment.items() if not k.startswith("AWS_")}
    site.environment |= {k: v for k, v in os.environ.items() if k.startswith("AWS_")}
    _, client = serve(site, artifacts_url=url, max_restarts=0)
    demonstrations = site.root / "steps.npz"
    np.savez(
        demonstrations,
        observations=np.zeros((8, 4), np.float32),
        actions=np.zeros(8, int),
        rewards=np.ones(8),
        terminals=np.arange(8) % 4 == 3,
    )
    dataset = client.upload_dataset(demonstrations)["id"]
    spec = small_spec("", 10**6) | {"env": {"id": "CartPole-v1"}}
    run = client.submit(spec | {"data": {"demonstrations": dataset}})["id"]

    def waits(experiment):
        return experiment["reason"] == WAITS

    reach(client, run, lambda experiment: experiment["state"] == "starting")
    with proxy.refusing():
        assert reach(client, run, waits)["message"].startswith("probe-0 waits")
    reach(client, run, lambda experiment: experiment["progress"]["updates"])
    with proxy.refusing(http_error(503)):
        reach(client, run, waits)
        with pytest.raises(ApiError) as refusal:
            client.checkpoints(run)
        assert refusal.value.status == 503
        updates = client.get(run)["progress"]["updates"]
    reach(client, run, lambda e: e["progress"]["updates"] > updates and not waits(e))
    with proxy.refusing():
        reach(client, run, waits)
        client.suspend(run)
        reach(client, run, lambda e: [w["role"] for w in e["workers"] if w["pid"]] == ["learner"])
    suspended = reach(client, run, lambda experiment: experiment["state"] == "suspended")
    assert client.checkpoints(run)[-1]["updates"] == suspended["progress"]["updates"]
    assert [worker["restarts"] for worker in suspended["workers"]] == [0] * 4
