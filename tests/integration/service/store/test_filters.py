from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.lifecycle.records import Record
from replayforge.service.store.queries import Filter

SPEC = {"env": {"id": "A-v0"}, "agent": {"type": "dqn"}, "stop": {"updates": 1}}
NAMES = ["Équipe Nord", "100% (a.b)", "x_y [z] \\d+ #1 ~&-", "plain"]
FOUND = {"ÉQUIPE n": [0], "e\u0301q": [0], "%": [1], "(A.": [1], "_": [2], "\\d+ #": [2], ".*": []}


def test_a_search_is_for_plain_text_in_any_case(store):
    specs = [ExperimentSpec.model_validate(SPEC | {"name": name}) for name in NAMES]
    ids = [store.add(Record(spec=spec)).id for spec in specs]
    for text, indices in (FOUND | {NAMES[2]: [2], ids[3][:9]: [3], "": [3, 2, 1, 0]}).items():
        found = store.newest([], Filter(search=text), None, 10).items
        assert [ids.index(record.id) for record in found] == indices, text
