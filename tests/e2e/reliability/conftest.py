import ipaddress
from contextlib import closing

import psutil
import pytest

from harness.rig import Rig
from harness.servers import ObjectStore, RedisServer


@pytest.fixture
def new_rig(site):
    rigs = []

    def make(**settings):
        rigs.append(Rig(site, **settings))
        return rigs[-1]

    yield make
    assert [process for rig in rigs for process in rig.close()] == []


@pytest.fixture
def own_redis(tmp_path):
    server = RedisServer(tmp_path / "redis")
    yield server
    server.close()


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """An S3 server that all tests share, so each must use its own prefix."""
    with closing(ObjectStore(tmp_path_factory.mktemp("s3") / "store")) as store:
        store.make_bucket()
        sockets = psutil.Process(store.process.pid).net_connections()
        assert all(ipaddress.ip_address(socket.laddr.ip).is_loopback for socket in sockets)
        yield store
