"""How a worker starts."""

from replayforge.api_schema.status import Role
from replayforge.protocol.messages import ExitCode
from replayforge.workers.runtime.inline import InlineWorker


def test_an_attempt_that_is_started_twice_runs_once(new_run):
    run = new_run("CartPole-v1").probe()
    worker = run.assign(Role.ACTOR)
    first, second = (InlineWorker(worker, run.redis_url, run.artifacts_url) for _ in range(2))
    assert (first.step(), second.step(), first.step()) == (None, ExitCode.INTERRUPTED, None)
