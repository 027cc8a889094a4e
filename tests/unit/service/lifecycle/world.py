"""A model of the backend and Redis, for tests of the transition function."""

from harness.site import tiny_spec
from replayforge.api_schema.environment import EnvironmentSpec, RewardRange
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import MemoryEstimate
from replayforge.protocol.messages import Failed, Probed, RunState
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.lifecycle.plan import (
    CloseRun,
    Launch,
    Limits,
    Observed,
    OpenRun,
    SetActorCount,
    Stop,
)
from replayforge.service.lifecycle.records import (
    ACTIVE,
    Notice,
    Record,
    WorkerRecord,
)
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
MIB = 2**20
ESTIMATE = MemoryEstimate(redis_bytes=100 * MIB, learner_bytes=300 * MIB, actor_bytes=50 * MIB)
WORKERS = [WorkerRecord(role=role, rank=0) for role in ("probe", "learner")]
TRAINING = Record(spec=SPEC, memory=ESTIMATE, replicas=2, workers=WORKERS)
ENVIRONMENT = EnvironmentSpec(
    observations=[],
    actions={"kind": "discrete", "count": 2},
    rewards=dict.fromkeys(RewardRange.model_fields, 0),
)
STARTING = Notice(kind="starting", reason="pod_starting", message="waits")
UNSCHEDULABLE = Notice(kind="unschedulable", reason="unschedulable", message="no node")
QUEUED = Notice(kind="queued", reason="waiting_for_admission", message="queued")
UNSEEN = Notice(kind="unknown", reason="kubernetes_unavailable", message="no answer")
EVICTED = Notice(kind="preempted", reason="evicted", message="drained")
OOM = Notice(kind="killed", reason="oom_killed", message="too large")


class World:
    """Its workers ignore SIGTERM. Each tick checks the rules that must always hold."""

    def __init__(self, memory=None, actors=1):
        self.record = Record(spec=SPEC.replace_at("actors.count", actors))
        self.time, self.run, self.redis_error = 0.0, None, None
        self.launches = []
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
        for action in (*plan.preparations, *plan.actions):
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
            case SetActorCount(count):
                assert all(x.rank < count for x in self.alive.values() if x.role == "actor")
                self.run.actor_count = count
            case Launch(workers):
                assert self.run and not self.record.requested_action
                first = workers[0]
                assert first.role == "actor" or len(workers) == 1 + (first.role == "learner")
                assert first.role != "actor" or workers[-1].rank < self.run.actor_count
                ranks = range(first.rank, first.rank + len(workers))
                assert list(workers) == [first._replace(rank=rank) for rank in ranks]
                self.launches.append((first.role, ranks, first.attempt))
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
                spec = self.record.spec
                self.reports.append(Probed(spec=spec, environment=ENVIRONMENT, memory=self.memory))

    def crash(self, name, retry=None):
        if (worker := self.alive.pop(name, None)) and retry is not None:
            self.reports.append(
                Failed(worker=name, attempt=worker.attempt, reason="r", message="why", retry=retry)
            )

    def ask(self, action):
        self.record.requested_action = action

    def scale(self, count):
        self.record.spec = self.record.spec.replace_at("actors.count", count)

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


def lose(world, name, notice):
    world.notices[name] = notice
    world.crash(name)
    world.tick()
    del world.notices[name]
