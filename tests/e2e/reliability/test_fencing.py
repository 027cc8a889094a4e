"""Late requests, replaced workers and stale keys, on a Redis that restarts or is full."""

import pytest

from replayforge.api_schema.status import State
from replayforge.protocol.control import START_OF_REPORTS
from replayforge.protocol.keys import Keys
from replayforge.service.controller import own_controller
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.workers.replay.chunk import Chunk, allocate
from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.runtime.fenced_artifacts import FencedArtifacts
from replayforge.workers.transport.experience_writer import ExperienceWriter
from tests.support.redis_runs import NOTE, SPEC, new_link, open_run


def test_a_request_that_arrives_after_later_ones_counts_for_nothing(own_redis, monkeypatch):
    control, link = open_run(own_redis), new_link(own_redis)
    writer, sent, send = ExperienceWriter(link, SPEC), [], link.connection.client.evalsha
    monkeypatch.setattr(
        link.connection.client, "evalsha", lambda *words: sent.append(words) or send(*words)
    )
    columns = allocate({"position": ((), int)}, 3)
    columns["position"][:] = 0, 1, 2
    for wanted in (90, 10):
        writer.exchange(Chunk(columns), [], wanted)
        link.report(NOTE)
    for words in sent:
        send(*words)
    assert control.state().env_steps == 4
    assert len(control.reports_after(START_OF_REPORTS)) == 2


def test_a_worker_writes_nothing_to_a_redis_that_is_back_with_an_older_run(own_redis):
    control, link = open_run(own_redis), new_link(own_redis)
    link.report(NOTE)
    own_redis.client.save()
    own_redis.client.client_kill_filter(_type="normal")
    link.report(NOTE)  # a dropped connection alone does not stop a worker
    own_redis.close()
    own_redis.start()
    for _ in range(2):
        with pytest.raises(Interrupted, match="restarted"):
            link.report(NOTE)
    assert len(control.reports_after(START_OF_REPORTS)) == 1


def test_a_full_redis_still_opens_hears_and_closes_a_run(own_redis):
    own_redis.client.config_set("maxmemory", 1)
    control, link = open_run(own_redis), new_link(own_redis)
    control.renew_lease(600)
    link.beat("redis_full")
    link.report(NOTE)
    link.finish()
    assert link.state().has_controller and control.state().finished == {"actor-0"}
    assert control.state().heartbeats["actor-0"].activity == "redis_full"
    assert control.reports_after(START_OF_REPORTS)[0][1] == NOTE
    control.close()
    assert own_redis.client.keys() == []


def test_a_replaced_worker_can_neither_write_nor_delete_a_file(own_redis, tmp_path):
    open_run(own_redis)
    stale = FencedArtifacts(str(tmp_path), new_link(own_redis), lambda: False)
    stale.write("policies/best.zip", b"first")
    new_link(own_redis, attempt=2)
    with pytest.raises(Interrupted):
        stale.write("policies/best.zip", b"second")
    with pytest.raises(Interrupted):
        stale.delete("policies/best.zip")
    assert stale.read("policies/best.zip") == b"first"


def test_the_keys_of_ended_runs_are_swept_and_those_of_another_store_are_not(own_redis, tmp_path):
    with own_controller(Settings(data_dir=tmp_path, redis_url=own_redis.url)) as controller:
        ended = controller.context.store.add(Record(spec=SPEC, state=State.CANCELLED))
        for run in (ended.id, "foreign"):
            open_run(own_redis, run)
        controller.run_pass()
    assert Keys.experiments_in(own_redis.client) == {"foreign"}
