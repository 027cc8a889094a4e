"""The reconciler's effects, with a backend that misbehaves."""

from unittest.mock import Mock

from replayforge._api_schema.spec import ExperimentSpec
from replayforge._api_schema.status import State
from replayforge._service.controller import idle_context
from replayforge._service.reconciler.reconciler import Reconciler
from replayforge._service.records import Record
from replayforge._service.settings import Settings
from tests.service.site import tiny_spec


def test_an_error_of_admission_fails_the_run_again_after_a_resume(tmp_path):
    backend = Mock(**{"admit.side_effect": TimeoutError("nvidia-smi hangs")})
    with idle_context(Settings(data_dir=tmp_path)) as context:
        store = context.store
        run = store.add(Record(spec=ExperimentSpec.model_validate(tiny_spec()))).id
        for _ in range(2):
            store.change(run, lambda record: setattr(record, "state", State.QUEUED))
            Reconciler(context.settings, store, backend, Mock()).run_pass()
            assert (store.get(run).state, store.get(run).reason) == ("failed", "controller_error")
