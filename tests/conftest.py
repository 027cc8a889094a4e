import os

import pytest
from hypothesis import settings

from replayforge.service.host.private_redis import PrivateRedis
from tests.service.site import Site

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A real server, shared by the session: keep to keys of your own."""
    server = PrivateRedis(tmp_path_factory.mktemp("redis"))
    server.ensure_running()
    yield server.url
    server.stop()


@pytest.fixture(scope="session", autouse=True)
def _isolated_settings(tmp_path_factory):
    """No test may find the developer's own controller or data."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("REPLAYFORGE_")]:
            patch.delenv(name)
        patch.setenv("REPLAYFORGE_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture
def site(tmp_path):
    """A folder to run the real command in. The test fails if it leaves a process behind."""
    site = Site(tmp_path / "site")
    yield site
    assert site.close() == []
