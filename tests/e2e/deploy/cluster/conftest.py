import socket
import sys
from pathlib import Path

import pytest

from harness.control_plane import ControlPlane
from harness.site import USER_CODE
from replayforge.service.host.private_redis import VALKEY_VERSION, cached_valkey
from tests.e2e.deploy.cluster.kubelet import Kubelet
from tests.e2e.deploy.cluster.release import IMAGE, OWN_IMAGE, Release


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "run these tests with `python -m tests.e2e.deploy.cluster`"
    cluster = ControlPlane(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def kubelet(cluster, tmp_path_factory):
    valkey = Path(cached_valkey()).parent
    ours = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    images = {
        IMAGE: ours,
        OWN_IMAGE: ours | {"PYTHONPATH": str(USER_CODE)},
        f"docker.io/valkey/valkey:{VALKEY_VERSION}": {"PATH": f"{valkey}:/usr/bin:/bin"},
    }
    kubelet = Kubelet(cluster, tmp_path_factory.mktemp("node"), images, [valkey.parent])
    yield kubelet
    kubelet.close()


@pytest.fixture(scope="session")
def _release(cluster, kubelet):
    return Release(cluster, "training")


@pytest.fixture
def release(_release, kubelet):
    """The chart's release. It is installed once, and again after a test uninstalls it."""
    try:
        if _release.client is None:
            _release.install()
        yield _release
    finally:
        for name, container in kubelet.containers.items():  # logs, shown if the test fails
            if container.reader.is_alive() or container.exit_code():
                print(name, b"".join(container.lines[-15:]).decode(), sep="\n")
    if client := _release.client:
        for experiment in client.experiments():
            client.cancel(experiment["id"])
            _release.ended(experiment["id"])
            client.delete(experiment["id"])
