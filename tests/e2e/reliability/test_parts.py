"""The small parts that faults lean on, each against a real Redis, disk or process."""

import subprocess
import sys

import psutil
import pytest

from harness.site import tiny_spec
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, Role, State
from replayforge.protocol.control import START_OF_REPORTS, RunControl
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Assignment, Counters, Noted, WorkerId
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.controller import own_controller
from replayforge.service.lifecycle.records import History, Record
from replayforge.service.scheduler.machine import usable_memory
from replayforge.service.settings import Settings
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store
from replayforge.workers.replay.chunk import Chunk, allocate
from replayforge.workers.runtime.errors import Interrupted
from replayforge.workers.runtime.fenced_artifacts import FencedArtifacts
from replayforge.workers.transport.connection import connect_worker
from replayforge.workers.transport.control_link import ControlLink
from replayforge.workers.transport.experience_writer import ExperienceWriter

SPEC = ExperimentSpec.model_validate(tiny_spec())
NOTE = Noted(level="info", reason="r", message="m")


def open_run(server, run="run"):
    control = RunControl(server.client, run)
    control.open(Counters(), lease_seconds=600)
    return control


def new_link(server, attempt=1):
    worker = WorkerId("run", Role.ACTOR, 0, attempt)
    RunControl(server.client, "run").assign(worker, Assignment(spec=SPEC))
    return ControlLink(connect_worker(server.url), worker)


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
    link.report(NOTE)  # a mere cut is no reason to stop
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
    assert link.state().finished == {"actor-0"}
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


def test_curves_drop_what_a_rollback_undid(tmp_path):
    engine = open_database(Settings(data_dir=tmp_path))
    store = Store(engine)
    record = store.add(Record(spec=SPEC))

    def add(measured=(), scored=()):
        def curve(places):
            return [CurvePoint(env_steps=s, updates=u, seconds=t, values={}) for s, u, t in places]

        history = History(measurements=curve(measured), scores=curve(scored))
        assert store.save(record, history)
        return [(p.env_steps, p.updates) for p in store.points(record.id, None, 100).items]

    add([(10, 1, 1), (20, 2, 2), (30, 3, 3)], [(25, 2, 2.5)])
    assert add([(40, 2, 4)]) == [(10, 1), (20, 2), (25, 2), (40, 2)]  # a new learner
    assert add([(50, 5, 5), (15, 1, 2)], [(22, 2, 2)]) == [(10, 1), (15, 1), (22, 2)]  # a new Redis
    store.close()


def test_a_log_stays_within_its_limit_and_a_follower_is_told_what_it_missed(tmp_path):
    files, worker = WorkerFiles(tmp_path), WorkerId("run", Role.ACTOR, 0, 1)
    offsets, seen = {}, []
    for start, end in [(0, 2000), (2000, 4000), (4000, 6000), (6000, 8000), (8000, 200_000)]:
        files.begin_log(worker)
        output = "".join(f"{number:09}\n" for number in range(start, end))
        subprocess.run(files.keeper_command(worker, 2**16), input=output.encode(), check=True)
        seen += [line for _, line in files.lines("run", offsets) if "attempt" not in line]
        assert sum(file.stat().st_size for file in tmp_path.rglob("*.log")) <= 2**16 + 100
    [gap] = [index for index, line in enumerate(seen) if "bytes dropped" in line]
    before, after = list(map(int, seen[:gap])), list(map(int, seen[gap + 1 :]))
    assert before == list(range(len(before))) and len(before) >= 8000
    assert after == list(range(after[0], 200_000))
    assert files.last_line(worker) == seen[-1]
    assert [line for _, line in files.lines("run", {})][1] == seen[0]


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000"}, 5000),
        ("3:cpu:/\n4:memory:/docker/x", {"memory/memory.limit_in_bytes": "7000"}, 7000),
        ("0::/", {"memory.max": str(sys.maxsize)}, psutil.virtual_memory().total),
    ],
    ids=["version 2", "version 1", "none"],
)
def test_a_control_group_limits_the_machines_memory(tmp_path, membership, limits, expected):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("REDIS_URL", "redis://:hunter2/x@127.0.0.1"),
        ("REDIS_URL", "redis://:12#hunter2@127.0.0.1"),
        ("REDIS_URL", "redis://:12?hunter2@127.0.0.1"),
        ("REDIS_URL", "tcp://:hunter2@127.0.0.1"),
        ("ARTIFACTS_URL", "s3://key:hunter2@bucket"),
    ],
)
def test_a_url_that_would_show_its_secret_is_refused_without_it(monkeypatch, name, value):
    monkeypatch.setenv(f"REPLAYFORGE_{name}", value)
    with pytest.raises(InvalidInput, match=name) as refusal:
        Settings.from_environment()
    assert "hunter2" not in str(refusal.value)
