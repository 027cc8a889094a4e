"""A run with `env.external` behind the real API, whose workers take turns in a thread."""

import threading
import time
from contextlib import contextmanager

from harness.lockstep import Run
from replayforge import Client
from replayforge.api_schema.status import Role, State
from replayforge.service.api.context import Context
from replayforge.service.api.server import serving
from replayforge.service.backends.local import LocalBackend
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.service.store.database import open_database
from replayforge.service.store.store import Store
from tests.support.fake_learner import fake_learner

ENV = {
    "external": True,
    "observation_space": {"type": "box", "shape": [2]},
    "action_space": {"type": "discrete", "n": 3},
}
SPEC = {"agent": {"type": "dqn", "network": {"hidden": [16]}}, "stop": {"env_steps": 100_000}}


class OutsideRun:
    def __init__(self, run, client, store):
        self.run, self.client, self.store = run, client, store
        self.lock = threading.Lock()  # held to keep the workers still

    def send(self, *steps):
        replies = self.client.steps(self.run.id, steps, retry_seconds=0)
        return [reply["action"] for reply in replies]

    def settle(self):
        """Lets the workers pass on all that they hold."""
        with self.lock:
            for _ in range(10):
                self.run.round()
        return self.run


@contextmanager
def outside_run(redis_url, folder, learner=fake_learner, **sections):
    document = SPEC | sections | {"env": ENV | sections.get("env", {})}
    settings = Settings(data_dir=folder)
    run = Run(redis_url, settings.artifacts_location, document)
    run.factories[Role.LEARNER] = learner
    run.start().round()
    store = Store(open_database(settings))
    store.add(Record(id=run.id, spec=run.spec, environment=run.environment, state=State.RUNNING))
    context = Context(settings, store, LocalBackend(settings, redis_url), run.client)
    with serving(context, "a-test-token") as url, Client(url, "a-test-token") as client:
        outside, is_over = OutsideRun(run, client, store), threading.Event()

        def work():
            while not is_over.is_set():
                with outside.lock:
                    run.round()
                time.sleep(0.001)

        (thread := threading.Thread(target=work)).start()
        try:
            yield outside
        finally:
            is_over.set()
            thread.join()
            run.control.close()
            store.close()
