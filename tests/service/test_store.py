import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from replayforge._api_schema.spec import ExperimentSpec
from replayforge._api_schema.status import CurvePoint
from replayforge._service.records import Record, Wish
from replayforge._service.settings import Settings
from replayforge._service.store import tables
from replayforge._service.store.database import open_database
from replayforge._service.store.store import History, Store
from tests.service.site import tiny_spec


@pytest.fixture
def engine(tmp_path):
    engine = open_database(Settings(data_dir=tmp_path / "odd ?%# name"))
    yield engine
    engine.dispose()


def new_record(store):
    return store.add(Record(spec=ExperimentSpec.model_validate(tiny_spec())))


def point(env_steps, value):
    return CurvePoint(env_steps=env_steps, values={"value": value})


def test_the_migrations_build_the_tables_that_the_code_uses(engine):
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_stale_write_stores_neither_the_cursor_nor_what_it_covers(engine):
    store = Store(engine)
    stale = new_record(store)
    store.change(stale.id, lambda record: setattr(record, "wish", Wish.CANCEL))
    stale.reports_cursor = "5-0"
    assert not store.save(stale, History(measurements=[point(1, 1)]))
    assert (store.get(stale.id).wish, store.get(stale.id).reports_cursor) == (Wish.CANCEL, "0-0")
    assert store.points(stale.id, None, 10).items == []


def test_a_position_that_is_scored_twice_has_one_score(engine):
    store = Store(engine)
    record = new_record(store)
    store.save(record, History(measurements=[point(10, 1)], scores=[point(10, 2)]))
    store.save(record, History(scores=[point(10, 3), point(20, 4)]))
    assert store.points(record.id, None, 10).items == [point(10, 1), point(10, 3), point(20, 4)]


def test_an_unreadable_record_hides_no_other(engine):
    store = Store(engine)
    broken, whole = new_record(store), new_record(store)
    with engine.begin() as connection:
        connection.execute(tables.experiments.update().filter_by(id=broken.id).values(record="{}"))
    assert [record.id for record in store.unsettled()] == [whole.id]
