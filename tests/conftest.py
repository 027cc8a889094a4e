import pytest
from hypothesis import settings

from replayforge._service.private_redis import PrivateRedis

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A real server, shared by the session: keep to keys of your own."""
    server = PrivateRedis(tmp_path_factory.mktemp("redis"))
    server.ensure_running()
    yield server.url
    server.stop()
