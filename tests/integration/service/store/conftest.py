import pytest

from replayforge.service.settings import Settings
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store
from tests.support.postgres import database_url, postgres  # noqa: F401


@pytest.fixture
def engine(tmp_path, database_url):  # noqa: F811
    engine = open_database(Settings(data_dir=tmp_path, database_url=database_url))
    yield engine
    engine.dispose()


@pytest.fixture
def store(engine):
    return Store(engine)
