"""The controller's own Redis, and how a later controller finds its process again."""

import os
import stat
import subprocess
import sys
import time

import pytest

from harness.site import until
from replayforge.protocol.keys import connect
from replayforge.service.host.private_redis import PrivateRedis
from replayforge.service.host.processes import ProcessRef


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
