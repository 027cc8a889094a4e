from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from replayforge import Client
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.api.server import serving
from replayforge.service.controller import idle_context
from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.settings import Settings

SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 5000}}


@pytest.mark.reliability
def test_200_submissions_at_once_lose_and_double_nothing(tmp_path, database_url):
    """Through two servers with data folders of their own. Every fourth repeats one key."""
    with ExitStack() as stack:
        urls = []
        for folder in "ab":
            settings = Settings(data_dir=tmp_path / folder, database_url=database_url)
            context = stack.enter_context(idle_context(settings))
            urls.append(stack.enter_context(serving(context, "token")))
        # A client has up to 100 connections.
        clients = [stack.enter_context(Client(url, "token")) for url in urls]

        def submit(index):
            is_repeat = index % 4 == 0
            name = "repeated" if is_repeat else f"run {index}"
            key = name if is_repeat or index % 3 else None
            experiment = clients[index // 4 % 2].submit(SPEC | {"name": name}, idempotency_key=key)
            return experiment["id"], name

        with ThreadPoolExecutor(200) as pool:
            replies = set(pool.map(submit, range(200)))
        stored = [(experiment["id"], experiment["name"]) for experiment in clients[0].experiments()]
    assert len(replies) == 151
    assert sorted(stored) == sorted(replies)


def test_a_request_for_many_is_lost_to_no_write_of_the_reconciler(store):
    ids = [store.add(Record(spec=ExperimentSpec.model_validate(SPEC))).id for _ in range(20)]
    stale = store.get(ids[0])

    def count_an_episode(record):
        record.progress.episodes += 1

    with ThreadPoolExecutor(4) as pool:
        writes = pool.map(lambda id_: store.change(id_, count_an_episode), ids * 3)
        store.request_for_all(ids, RequestedAction.CANCEL)
        assert len(list(writes)) == 60
    assert {(x.requested_action, x.progress.episodes) for x in map(store.get, ids)} == {
        (RequestedAction.CANCEL, 3)
    }
    assert not store.save(stale)
    store.request_for_all(ids, RequestedAction.DELETE)
    assert store.count_by_state() == {}
