"""Two controllers on one store cannot both act."""

from pathlib import Path

import pytest

from harness.site import tiny_spec, until
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.service.store.controller_lock import ControllerLockLost, StoreBusy
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store


@pytest.fixture
def new_store(tmp_path, database_url):
    stores = []

    def make():
        settings = Settings(data_dir=tmp_path / str(len(stores)), database_url=database_url)
        stores.append(Store(open_database(settings)))
        return stores[-1]

    yield make
    for store in stores:
        store.close()


def gets_lock(store):
    try:
        store.acquire_controller_lock()
    except StoreBusy:
        return False
    return True


def break_lock(request, database_url):
    """Frees the lock behind its holder's back."""
    if database_url.startswith("sqlite"):
        Path(database_url.removeprefix("sqlite:///") + ".lock").unlink()
    else:
        request.getfixturevalue("postgres").disconnect(database_url)


def test_the_lock_excludes_others_until_it_is_closed(new_store):
    first, second = new_store(), new_store()
    assert (gets_lock(first), gets_lock(second)) == (True, False)
    first.confirm_controller_lock()
    first.close()
    until(lambda: gets_lock(second))


def test_a_holder_that_was_replaced_can_neither_confirm_nor_write(request, new_store, database_url):
    old, new = new_store(), new_store()
    old.acquire_controller_lock()
    record = old.add(Record(spec=ExperimentSpec.model_validate(tiny_spec())))
    break_lock(request, database_url)
    new.acquire_controller_lock()
    with pytest.raises(ControllerLockLost):
        old.save(record)
    with pytest.raises(ControllerLockLost):
        old.confirm_controller_lock()
    assert new.save(record)
