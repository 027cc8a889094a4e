from harness.site import tiny_spec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.lifecycle.records import Record


def test_an_experiment_in_any_state_holds_its_code_until_it_is_erased(store):
    ids = {"a" * 64: "queued", "b" * 64: "cancelled", None: "succeeded"}
    specs = {code: ExperimentSpec.model_validate(tiny_spec() | {"code": code}) for code in ids}
    records = [store.add(Record(spec=specs[code], state=state)) for code, state in ids.items()]
    assert store.code_in_use() == {"a" * 64, "b" * 64}
    store.remove(records[0].id)
    assert store.code_in_use() == {"b" * 64}
