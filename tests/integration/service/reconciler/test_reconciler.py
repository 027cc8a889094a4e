"""The reconciler's effects, with a backend that misbehaves."""

from unittest.mock import Mock

from harness.site import tiny_spec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import State
from replayforge.service.controller import own_controller
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings


def test_an_error_of_admission_fails_the_run_again_after_a_resume(tmp_path, redis_url):
    backend = Mock(**{"admit.side_effect": TimeoutError("nvidia-smi hangs")})
    with own_controller(
        Settings(data_dir=tmp_path, redis_url=redis_url), lambda *_: backend
    ) as own:
        store = own.context.store
        run = store.add(Record(spec=ExperimentSpec.model_validate(tiny_spec()))).id

        def queue(record):
            record.state, record.owner = State.QUEUED, own.context.owner

        for _ in range(2):
            store.change(run, queue)
            own.run_pass()
            assert (store.get(run).state, store.get(run).reason) == ("failed", "controller_error")
