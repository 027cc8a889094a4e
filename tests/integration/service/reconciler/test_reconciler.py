"""The reconciler on a real database and Redis, with workers that do nothing."""

import pytest
import redis
import sqlalchemy as sa

from harness.site import tiny_spec
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import State
from replayforge.protocol.control import RunControl
from replayforge.protocol.keys import Keys
from replayforge.protocol.messages import Counters, EventReport
from replayforge.service.controller import own_controller
from replayforge.service.lifecycle.records import Record, RequestedAction
from replayforge.service.settings import Settings
from tests.support.idle_backend import Idle

SPEC = ExperimentSpec.model_validate(tiny_spec())


class Run:
    def __init__(self, controller):
        self.controller, self.context = controller, controller.context
        self.store, self.redis = self.context.store, self.context.redis
        self.id = self.store.add(Record(spec=SPEC, command=self.context.command)).id
        self.keys, self.control = Keys.of(self.id), RunControl(self.redis, self.id)

    def after(self, passes=1):
        for _ in range(passes):
            self.controller.run_pass()
        record = self.store.get(self.id)
        return record.state, record.reason

    def report(self):
        note = EventReport(level="warning", reason=Reason.GLITCH, message="")
        self.redis.xadd(self.keys.reports, {"json": note.model_dump_json()})

    def dump(self):
        return [self.redis.dump(key) for key in self.keys.all()]


@pytest.fixture
def run(tmp_path, redis_url):
    with own_controller(Settings(data_dir=tmp_path, redis_url=redis_url), Idle) as controller:
        run = Run(controller)
        yield run
        run.control.close()


def raising(error):
    def call(*_):
        raise error

    return call


def test_an_error_of_admission_fails_the_run_again_after_a_resume(run):
    run.context.backend.admit = raising(TimeoutError("nvidia-smi hangs"))

    def queue(record):
        record.state, record.command = State.QUEUED, run.context.command

    for _ in range(2):
        run.store.change(run.id, queue)
        assert run.after() == ("failed", "controller_error")


def test_a_report_that_cannot_be_read_fails_the_run_and_frees_its_keys(run):
    run.after()
    run.redis.xadd(run.keys.reports, {"json": "{"})
    assert run.after(4) == ("failed", "controller_error")
    assert not any(run.dump())


def test_a_start_clears_what_an_earlier_one_left(run):
    run.control.open(Counters(env_steps=99), lease_seconds=60)
    run.report()
    partial = run.context.settings.data_dir / "artifacts" / "experiments" / run.id / "a.partial"
    partial.parent.mkdir(parents=True)
    partial.touch()
    assert run.after(2) == ("starting", "probing")
    assert (run.control.state().env_steps, partial.exists()) == (0, False)
    assert [event.reason for event in run.store.events(run.id, None, 10).items] == ["probing"]


def test_keys_from_another_redis_process_are_deleted_by_the_plan_and_not_by_observing(run):
    run.after()
    run.report()
    run.redis.hset(run.keys.state, "server", "another")
    before = run.dump()
    observed = run.controller._reconciler._observer.observe(run.store.get(run.id), None, False)
    assert (observed.is_run_stale, len(observed.reports), run.dump()) == (True, 1, before)
    assert run.after() == ("stopping", "redis_emptied")
    assert not any(run.dump())


def test_a_database_that_refuses_writes_costs_neither_the_lease_nor_a_report(run, monkeypatch):
    run.after()
    run.redis.delete(run.keys.lease)
    for _ in range(3):
        run.report()
    with monkeypatch.context() as patch:
        patch.setattr(run.store, "save", raising(sa.exc.SQLAlchemyError("the disk is full")))
        run.after()
    assert (run.control.state().has_controller, run.redis.xlen(run.keys.reports)) == (True, 3)
    run.after(2)
    reasons = [event.reason for event in run.store.events(run.id, None, 10).items]
    assert (reasons.count("glitch"), run.redis.xlen(run.keys.reports)) == (3, 1)


def test_a_run_is_cancelled_even_if_its_lease_cannot_be_renewed(run, monkeypatch):
    run.after()
    monkeypatch.setattr(RunControl, "renew_lease", raising(redis.ConnectionError("lost")))
    assert run.after() == ("starting", "redis_unavailable")
    run.store.request_for_all([run.id], RequestedAction.CANCEL)
    assert run.after(2) == ("cancelled", "cancelled")


def test_owners_take_turns_however_many_runs_each_has_queued(tmp_path, redis_url):
    settings, started = Settings(data_dir=tmp_path, redis_url=redis_url, cores=1), []
    with own_controller(settings, Idle) as controller:
        store, command = controller.context.store, controller.context.command
        for name in ("a1", "a2", "a3", "a4", "b1", "b2", "c1"):
            store.add(Record(id=name, spec=SPEC, owner=name[0], command=command))
        while store.unsettled():
            controller.run_pass()
            for record in controller.active_records():
                if not record.requested_action:
                    started.append(record.id)
                    store.request_for_all([record.id], RequestedAction.CANCEL)
    assert started == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]
