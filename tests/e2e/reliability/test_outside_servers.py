"""A run's life cycle with artifacts on S3, and a Redis that requires TLS and a password."""

from contextlib import closing

import httpx
import pytest

from harness.rig import serve, small_spec
from harness.servers import RedisServer
from harness.site import TIMEOUT_SECONDS, reach, until
from replayforge import load_policy
from replayforge.service.host.data_folder import DataFolder

pytestmark = [pytest.mark.reliability, pytest.mark.timeout(1200)]
PASSWORD = "redis-secret-93b7e2"
TOKEN = "token-secret-41aa05"


@pytest.fixture
def secure_redis(tmp_path):
    with closing(RedisServer(tmp_path / "redis", PASSWORD, tls=True)) as server:
        yield server


def visible_text(site, client, run):
    """Everywhere that a secret could leak: replies, command lines, files and logs."""
    url = DataFolder(site.data).live_controller().url
    replies = [client.experiments(), client.events(run), list(client.logs(run))]
    for path in ("metrics", "readyz", "openapi.json"):
        replies.append(httpx.get(f"{url}/{path}", timeout=TIMEOUT_SECONDS).text)
    commands = [process.info["cmdline"] for process in site.processes()]
    files = [file.read_bytes() for file in site.root.rglob("*") if file.is_file()]
    return repr([replies, commands, files])


def test_a_run_trains_suspends_resumes_exports_and_is_deleted(store, secure_redis, site):
    site.environment = {k: v for k, v in site.environment.items() if not k.startswith("AWS_")}
    site.environment |= store.environment
    settings = {"redis_url": secure_redis.url, "artifacts_url": f"s3://{store.bucket}/prefix"}
    with (site.root / "controller.log").open("w") as output:
        _, client = serve(site, output=output, token=TOKEN, **settings)
    run = client.submit(small_spec("Faulty", 10**6, fault="print_settings"))["id"]
    reach(client, run, lambda experiment: experiment["progress"]["updates"])
    shown = visible_text(site, client, run)

    client.suspend(run)
    suspended = reach(client, run, lambda experiment: experiment["state"] == "suspended")
    assert (site.workers(), secure_redis.client.keys()) == ([], [])
    saved = client.checkpoints(run)[-1]
    assert saved["updates"] == suspended["progress"]["updates"]
    budget = saved["env_steps"] + 400
    client.resume(run, stop={"env_steps": budget})
    done = reach(client, run, lambda experiment: experiment["state"] == "succeeded")
    assert (done["progress"]["env_steps"], done["progress"]["updates"]) == (
        budget,
        (budget - 100) // 8,
    )

    policy = load_policy(client.export(run, site.root / "policy.zip"))
    assert client.act(run, [1])["action"] == policy.act([1])[0]
    assert f"{store.bucket}/prefix/experiments/{run}/policies/best.zip" in store.files.find(
        store.bucket
    )
    assert not (site.data / "artifacts").exists()

    shown += visible_text(site, client, run)
    assert "REPLAYFORGE_ARTIFACTS_URL" in shown  # the environment printed its settings
    assert [secret for secret in (PASSWORD, TOKEN, store.secret) if secret in shown] == []
    client.delete(run)
    until(lambda: store.files.find(f"{store.bucket}/prefix") == [])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [((PASSWORD, f"{PASSWORD}0"), "password"), (("ssl_ca_certs", "client_name"), "certificate")],
)
def test_a_redis_that_refuses_us_is_named_without_the_password(secure_redis, site, mistake, words):
    with (site.root / "controller.log").open("w") as output:
        _, client = serve(site, output=output, redis_url=secure_redis.url.replace(*mistake))
    run = client.submit(small_spec("Faulty", fault=""))["id"]
    assert words in reach(client, run, lambda e: e["reason"] == "redis_unavailable")["message"]
    assert PASSWORD not in visible_text(site, client, run)
