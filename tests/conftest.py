import importlib
import os

import pytest
from hypothesis import settings

from harness.lockstep import Run
from harness.site import Site
from replayforge.api_schema.status import Role
from replayforge.protocol import cache
from replayforge.service.host.private_redis import PrivateRedis

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that the other processes do not wait for it at the end."""
    items.sort(key=lambda item: "two_replicas_of_either_kind" not in item.name)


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
        # All tests share compiled graphs. With xdist, each process has a folder in a common one.
        base = tmp_path_factory.getbasetemp()
        shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "build-cache"
        for name in ("REPLAYFORGE_CACHE_DIR", cache.FOLDER_VARIABLE):
            patch.setenv(name, str(shared))
        yield


@pytest.fixture
def site(tmp_path):
    """A folder to run the real command in. The test fails if it leaves a process behind."""
    site = Site(tmp_path / "site")
    yield site
    assert site.close() == []


@pytest.fixture
def new_run(redis_url, tmp_path):
    """Makes a run on a toy environment or a registered one, with a tiny DQN by default.

    A test that does not depend on what is learnt takes `new_flow_run`, which is far faster.
    """
    runs = []

    def make(env_id, kwargs=None, frame_stack=1, **sections):
        env_id = env_id if "-v" in env_id else f"tests.toy_envs:{env_id}-v0"
        agent = {"type": "dqn", "network": {"hidden": [16]}} | sections.pop("agent", {})
        env = {"id": env_id, "kwargs": kwargs or {}, "frame_stack": frame_stack}
        env |= sections.pop("env", {})
        document = {"stop": {"env_steps": 1000}, "evaluation": {"episodes": 2}} | sections
        runs.append(Run(redis_url, str(tmp_path), document | {"env": env, "agent": agent}))
        runs[-1].factories[Role.LEARNER] = lambda context: _learners().compiled_learner(context)
        return runs[-1]

    yield make
    for run in runs:
        run.control.close()


@pytest.fixture
def new_flow_run(new_run):
    """As `new_run`, with a trainer that compiles nothing and learns nothing. All else is real."""

    def make(*arguments, **sections):
        run = new_run(*arguments, **sections)
        run.factories[Role.LEARNER] = lambda context: _learners().fake_learner(context)
        return run

    return make


def _learners():
    """Imported late, so that a test with no learner does not load TensorFlow."""
    return importlib.import_module("tests.support.fake_learner")
