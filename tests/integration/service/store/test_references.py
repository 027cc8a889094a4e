"""No experiment that is under way or suspended ever needs something that is gone."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.site import tiny_spec
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.references import read_spec
from replayforge.api_schema.status import State
from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.store.queries import Filter
from replayforge.service.store.references import InUse
from tests.support.records import new_dataset


def submit(store, reference, key=None, **fields):
    spec, references = read_spec(tiny_spec() | {"data": {"demonstrations": reference}})
    return store.add(Record(spec=spec, **fields), key, references)


@pytest.mark.parametrize(
    ("fields", "holds"),
    [
        *[({"state": state}, True) for state in ("queued", "running", "stopping", "suspended")],
        *[({"state": state}, False) for state in ("succeeded", "failed", "cancelled")],
        ({"state": "failed", "requested_action": RequestedAction.RESUME}, True),
        ({"state": "running", "requested_action": RequestedAction.DELETE}, False),
    ],
)
def test_which_experiments_hold_a_dataset(store, fields, holds):
    dataset_id = new_dataset(store)
    submit(store, dataset_id, **fields)
    with suppress(InUse):
        store.datasets.mark_deleted(dataset_id)
    assert store.datasets.due_for_erasure() == ([] if holds else [dataset_id])


def test_a_name_must_be_unique_except_in_a_repeat(store):
    first = new_dataset(store, "twin")
    record = submit(store, "twin", "key")
    second = new_dataset(store, "twin")
    assert submit(store, "twin", "key") == record
    assert record.spec.data.demonstrations == first
    with pytest.raises(InvalidInput, match="was already used for another spec"):
        submit(store, second, "key")
    with pytest.raises(InvalidInput, match=r"data\.demonstrations: several datasets are named"):
        submit(store, "twin")
    with pytest.raises(InvalidInput, match="no dataset has the id or the name"):
        submit(store, "\0")


def test_an_id_wins_over_a_name_and_an_upload_counts_once_it_is_whole(store):
    first = new_dataset(store)
    new_dataset(store, name=first)
    assert submit(store, first).spec.data.demonstrations == first
    with pytest.raises(InvalidInput):
        submit(store, store.datasets.reserve())


def test_datasets_are_paged_newest_first(store):
    ids = [new_dataset(store) for _ in range(3)]
    first = store.datasets.newest(Filter("some"), None, 2)
    second = store.datasets.newest(Filter("some"), int(first.next_cursor), 2)
    assert [dataset.id for dataset in first.items + second.items] == ids[::-1]
    assert second.next_cursor is None


def winners(*calls):
    """Starts them together, and counts those that were not refused."""
    barrier = threading.Barrier(len(calls))

    def attempt(call):
        barrier.wait()
        with suppress(InUse, InvalidInput):
            call()
            return 1
        return 0

    with ThreadPoolExecutor(len(calls)) as pool:
        return sum(pool.map(attempt, calls))


def test_of_a_deletion_and_a_submission_or_resume_one_wins(store):
    def race(is_resume):
        dataset_id = new_dataset(store)
        failed = submit(store, dataset_id, state=State.FAILED)

        def revive():
            store.change(failed.id, lambda record: setattr(record, "state", State.QUEUED))

        use = revive if is_resume else lambda: submit(store, dataset_id)
        return winners(use, lambda: store.datasets.mark_deleted(dataset_id))

    assert [race(index % 2) for index in range(40)] == [1] * 40


def test_of_deleting_an_experiment_and_starting_from_it_one_wins(store):
    def race():
        source = store.add(Record(spec=read_spec(tiny_spec())[0])).id
        spec, references = read_spec(tiny_spec() | {"initial_weights": {"experiment": source}})
        return winners(
            lambda: store.add(Record(spec=spec), None, references),
            lambda: store.change(
                source, lambda record: setattr(record, "requested_action", RequestedAction.DELETE)
            ),
        )

    assert [race() for _ in range(20)] == [1] * 20
