"""`--set`, which changes one field of a spec."""

import pytest

from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.cli.specs import apply_overrides


def test_set_reaches_into_lists_and_leaves_aliases_alone():
    document = parse_document("a: &shared {x: [1, 2]}\nb: *shared\nc: null")
    changed = apply_overrides(document, ["a.x.1=1e-4", "c.d=k=v"])
    assert changed == {"a": {"x": [1, 0.0001]}, "b": {"x": [1, 2]}, "c": {"d": "k=v"}}


@pytest.mark.parametrize(
    ("override", "cause"),
    [("a", "should look like"), ("a.2=1", "has no item 2"), ("a.0.b=1", "a.0: is a single value")],
)
def test_a_bad_set_names_the_cause(override, cause):
    with pytest.raises(InvalidInput, match=cause):
        apply_overrides({"a": [1, 2]}, [override])
