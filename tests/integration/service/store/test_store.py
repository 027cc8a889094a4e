import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from harness.site import tiny_spec
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint
from replayforge.service.lifecycle.records import History, Record, RequestedAction
from replayforge.service.settings import Settings
from replayforge.service.store import tables
from replayforge.service.store.database import open_database
from replayforge.service.store.queries import Filter
from replayforge.service.store.store import Store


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
    store.change(
        stale.id, lambda record: setattr(record, "requested_action", RequestedAction.CANCEL)
    )
    stale.reports_cursor = "5-0"
    assert not store.save(stale, History(measurements=[point(1, 1)]))
    assert (store.get(stale.id).requested_action, store.get(stale.id).reports_cursor) == (
        RequestedAction.CANCEL,
        "0-0",
    )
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


def test_any_name_is_stored_and_found(store):
    name = "100% d'été \\ _ 学"
    record = store.add(Record(spec=ExperimentSpec.model_validate(tiny_spec() | {"name": name})))
    assert store.newest([], Filter(name), None, 10).items == [record]
    assert store.count_by_state() == {"queued": 1}
    store.remove(record.id)
    assert store.newest([], Filter(), None, 10).items == []


def test_counts_by_state_leave_out_what_is_being_deleted(store):
    stored = [
        ("failed", None),
        ("failed", RequestedAction.DELETE),
        ("running", RequestedAction.CANCEL),
    ] * 2
    for state, requested_action in [*stored, ("succeeded", RequestedAction.DELETE)]:
        store.add(
            Record(
                spec=ExperimentSpec.model_validate(tiny_spec()),
                state=state,
                requested_action=requested_action,
            )
        )
    assert store.count_by_state() == {"failed": 2, "running": 2}


def test_the_default_database_works_in_any_folder(tmp_path):
    store = Store(open_database(Settings(data_dir=tmp_path / "odd ?%# name")))
    store.acquire_controller_lock()
    assert store.get(new_record(store).id).spec.name == "tiny"
    store.close()


@pytest.mark.reliability
def test_controllers_that_start_together_migrate_once(tmp_path, postgres):
    database_url, barrier = postgres.empty_database(), threading.Barrier(4)

    def start(index):
        settings = Settings(data_dir=tmp_path / str(index), database_url=database_url)
        barrier.wait()
        store = Store(open_database(settings))
        return store, new_record(store).id

    with ThreadPoolExecutor(4) as pool:
        stores, ids = zip(*pool.map(start, range(4)), strict=True)
    assert {record.id for record in stores[0].unsettled()} == set(ids)
    for store in stores:
        store.close()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter2/db",
        "postgresql://user:a@hunter2@127.0.0.1:1/db",
        "postgresql://user:a@127.0.0.1:1/hunter2@127.0.0.1/db",
        "user:hunter2@127.0.0.1/db",
        "mysql://user:hunter2@127.0.0.1/db",
        "sqlite://user:hunter2@127.0.0.1/db",
        "sqlite://",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(tmp_path, url):
    with pytest.raises(InvalidInput, match="REPLAYFORGE_DATABASE_URL: should look like") as caught:
        open_database(Settings(data_dir=tmp_path, database_url=url))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
