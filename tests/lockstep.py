"""Runs a spec's real workers in lock step on a real Redis, with no controller."""

import uuid
from dataclasses import dataclass, field

from replayforge._api_schema.spec import ExperimentSpec
from replayforge._api_schema.status import Role
from replayforge._exchange.artifacts import Artifacts
from replayforge._exchange.control import START_OF_REPORTS, RunControl
from replayforge._exchange.keys import connect
from replayforge._exchange.messages import Assignment, ExitCode, WorkerId
from replayforge._policy.policy import Policy
from replayforge._workers.inline import InlineWorker

MAX_IDLE_ROUNDS = 200


class RunFailed(Exception):
    def __init__(self, failure):
        super().__init__(failure.message)
        self.failure = failure


@dataclass
class Run:
    redis_url: str
    artifacts_url: str
    document: dict
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self):
        self.spec = ExperimentSpec.model_validate(self.document)
        self.client = connect(self.redis_url)
        self.control = RunControl(self.client, self.id)
        self.artifacts = Artifacts(self.artifacts_url, self.id)
        self.environment = None
        self.workers = {}
        self._attempts = {}
        self.open()

    def open(self):
        self.control.open(self.artifacts.resume_point(), lease_seconds=3600)

    def assign(self, role, rank=0):
        attempt = self._attempts[role, rank] = self._attempts.get((role, rank), 0) + 1
        worker = WorkerId(self.id, role, rank, attempt)
        self.control.assign(worker, Assignment(spec=self.spec, environment=self.environment))
        return worker

    def launch(self, role, rank=0):
        """A second launch drops the first attempt as a kill would."""
        worker = InlineWorker(self.assign(role, rank), self.redis_url, self.artifacts_url)
        self.workers[role, rank] = worker
        return worker

    def probe(self):
        self.launch(Role.PROBE)
        self.round()
        (probed,) = self.reports("probed")
        self.spec, self.environment = probed.spec, probed.environment
        return self

    def start(self):
        if self.environment is None:
            self.probe()
        for rank in range(self.spec.actors.count):
            self.launch(Role.ACTOR, rank)
        self.launch(Role.LEARNER)
        self.launch(Role.EVALUATOR)
        return self

    def round(self):
        for key, worker in list(self.workers.items()):
            code = worker.step()
            if code is not None:
                del self.workers[key]
            if code in (ExitCode.CRASHED, ExitCode.UNRECOVERABLE):
                raise RunFailed(self.reports("failed")[-1])

    def until(self, condition):
        idle, before = 0, None
        while self.workers and not condition(self.state):
            self.round()
            now = (self.state.env_steps, self.state.updates)
            idle, before = (idle + 1 if now == before else 0), now
            assert idle < MAX_IDLE_ROUNDS, f"the workers wait for each other: {self.state}"
        return self

    def finish(self):
        return self.until(lambda state: False)

    @property
    def state(self):
        return self.control.state()

    def reports(self, kind):
        return [r for _, r in self.control.reports_after(START_OF_REPORTS) if r.kind == kind]

    @property
    def final_return(self):
        return self.reports("concluded")[-1].score.mean_return

    def policy(self, choice="best"):
        return Policy(self.artifacts.read(self.artifacts.policy(choice)))
