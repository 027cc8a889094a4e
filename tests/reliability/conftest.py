import pytest

from tests.reliability.rig import Rig
from tests.reliability.servers import RedisServer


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
