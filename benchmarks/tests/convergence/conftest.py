import pytest

from replayforge.service.host.private_redis import PrivateRedis


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    server = PrivateRedis(tmp_path_factory.mktemp("redis"))
    server.ensure_running()
    yield server.url
    server.stop()
