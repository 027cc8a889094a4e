"""The transition function, against a model of the world that it acts on."""

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.site import tiny_spec
from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.messages import Failed, Probed, RunState
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.lifecycle.plan import CloseRun, Launch, Limits, Observed, OpenRun, Stop
from replayforge.service.lifecycle.records import ACTIVE, Record, RequestedAction
from replayforge.service.lifecycle.transition import transition
from replayforge.service.scheduler.admission import Admission, Verdict

LIMITS = Limits(
    max_restarts=2,
    probe_seconds=100,
    suspend_seconds=60,
    stall_seconds=20,
    start_seconds=300,
    max_evictions=5,
)
SPEC = ExperimentSpec.model_validate(tiny_spec() | {"learner": {"replicas": 2}})
ENVIRONMENT = EnvironmentSpec(
    observations=[],
    actions={"kind": "discrete", "count": 2},
    rewards=dict.fromkeys(RewardRange.model_fields, 0),
)


class World:
    """Its workers ignore a polite stop. Each pass checks the rules that must always hold."""

    def __init__(self, memory=None):
        self.record, self.time, self.run, self.redis_error = Record(spec=SPEC), 0.0, None, None
        self.alive, self.launched, self.reports, self.events = {}, [], [], []
        self.notices = {}
        self.memory, self.seen = memory, {"listening_seconds": 1e6}

    def tick(self, seconds=1.0):
        self.time += seconds
        observations = {
            name: WorkerObservation(
                name in self.alive, notice=self.notices.get(name), exit_description="ended"
            )
            for name in (worker.name for worker in self.record.workers)
        }
        observed = Observed(
            self.time, observations, admission=Admission(Verdict.ADMIT), **self.seen
        )
        observed.redis_error = self.redis_error
        if self.run and not self.redis_error:
            observed.run, observed.reports = self.run, [("1-0", r) for r in self.reports]
            self.reports = []
        before = self.record.model_copy(deep=True)
        plan = transition(self.record, observed, LIMITS)
        assert self.record == before
        self.record = plan.record
        self.events += plan.history.events
        for action in plan.actions:
            self.perform(action)
        if self.record.state not in ACTIVE:
            assert not self.alive and not self.run

    def perform(self, action):
        match action:
            case OpenRun():
                assert not self.alive
                self.run, self.reports = RunState(), []
            case CloseRun():
                assert not self.alive and not self.reports
                self.run = None
            case Stop(worker, True):
                del self.alive[worker.name]
            case Launch(workers):
                assert self.run and not self.record.requested_action
                assert len(workers) == (2 if workers[0].role == "learner" else 1)
                for worker in workers:
                    assert worker not in self.launched and worker.name not in self.alive
                    assert "probe-0" not in self.alive
                    self.alive[worker.name] = worker
                    self.launched.append(worker)
                    self.run.finished.discard(worker.name)
                    self.run.heartbeats.pop(worker.name, None)

    def finish(self, name):
        if self.alive.pop(name, None) and self.run:
            self.run.finished.add(name)
            if name == "probe-0":
                self.reports.append(Probed(spec=SPEC, environment=ENVIRONMENT, memory=self.memory))

    def crash(self, name, retry=None):
        if (worker := self.alive.pop(name, None)) and retry is not None:
            self.reports.append(
                Failed(worker=name, attempt=worker.attempt, reason="r", message="why", retry=retry)
            )

    def ask(self, requested_action):
        self.record.requested_action = requested_action

    def empty_redis(self):
        self.run = None

    def start(self):
        self.tick()
        self.finish("probe-0")
        self.tick()
        self.run.policy_version = "1"
        self.tick()
        assert self.record.state == "running"
        return self

    def settle(self):
        for _ in range(6):
            self.tick(30)
        return self.record


NAMES = st.sampled_from(["probe-0", "actor-0", "learner-0", "learner-1", "evaluator-0"])
HAPPENINGS = st.one_of(
    st.tuples(st.just("tick"), st.sampled_from([0.1, 5, 200])),
    st.tuples(st.just("finish"), NAMES),
    st.tuples(st.just("crash"), NAMES, st.sampled_from([None, True, False])),
    st.tuples(st.just("ask"), st.sampled_from([RequestedAction.SUSPEND, RequestedAction.RESUME])),
    st.tuples(st.just("empty_redis")),
)


@settings(max_examples=150)
@given(st.lists(st.tuples(HAPPENINGS, st.booleans()), max_size=25))
def test_whatever_happens_a_cancel_ends_the_run_and_leaves_nothing(script):
    world = World().start()
    for (name, *arguments), is_noticed in script:
        getattr(world, name)(*arguments)
        if is_noticed:
            world.tick()
    world.ask(RequestedAction.CANCEL)
    assert world.settle().state in ("cancelled", "failed", "succeeded")
    assert world.record.requested_action is None


def test_a_run_succeeds_once_all_have_finished():
    world = World().start()
    world.run.stop = "env_steps"
    for name in ["actor-0", "learner-0", "learner-1"]:
        world.finish(name)
    assert world.settle().state == "stopping"
    world.finish("evaluator-0")
    assert (world.settle().state, world.record.message) == (
        "succeeded",
        "Reached stop.env_steps (400).",
    )


def test_one_dead_replica_restarts_both_and_nothing_else():
    world = World().start()
    world.crash("learner-1")
    world.settle()
    attempts = {name: worker.attempt for name, worker in world.alive.items()}
    assert attempts == {"actor-0": 1, "learner-0": 2, "learner-1": 2, "evaluator-0": 1}


def test_restarts_back_off_and_run_out():
    world = World().start()
    for delay in (0.5, 1):
        world.crash("actor-0", retry=True)
        world.tick()
        world.tick(delay - 0.1)
        assert world.record.message == "Waits to restart actor-0."
        world.tick(0.2)
        assert "actor-0" in world.alive
    world.crash("actor-0", retry=True)
    assert world.settle().state == "failed"
    assert world.record.message == "why (gave up after 2 restarts)"


def test_rare_deaths_never_use_up_the_budget():
    world = World().start()
    for _ in range(5):
        world.tick(3600)
        world.crash("actor-0")
        world.settle()
    assert world.alive["actor-0"].attempt == 6


def test_an_unrecoverable_failure_is_not_retried():
    world = World().start()
    world.crash("learner-0", retry=False)
    assert (world.settle().state, world.record.reason) == ("failed", "r")
    assert all(worker.attempt == 1 for worker in world.launched)


def test_a_cancel_cuts_the_grace_of_a_suspend_short():
    world = World().start()
    world.ask(RequestedAction.SUSPEND)
    for _ in range(10):
        world.tick()
    assert len(world.alive) == 4
    world.ask(RequestedAction.CANCEL)
    for _ in range(7):
        world.tick()
    assert world.record.state == "cancelled"


def test_a_run_waits_visibly_for_redis_and_keeps_its_workers():
    world = World().start()
    world.redis_error = "refused"
    assert world.settle().message == "Waits for Redis: refused"
    assert [event.reason for event in world.events].count("redis_unavailable") == 1
    world.redis_error = None
    assert (world.settle().state, world.record.message, len(world.alive)) == ("running", None, 4)


def test_the_message_says_when_the_whole_run_waits():
    world = World().start()
    world.run.waiting = {"learner-0": "steps", "learner-1": "steps"}
    assert world.settle().message is None
    world.run.waiting["actor-0"] = "room in Redis"
    assert "waits for" in world.settle().message
