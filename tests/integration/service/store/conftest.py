import pytest

from replayforge.service.settings import Settings
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.reliability)])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def engine(tmp_path, database_url):
    engine = open_database(Settings(data_dir=tmp_path, database_url=database_url))
    yield engine
    engine.dispose()


@pytest.fixture
def store(engine):
    return Store(engine)
