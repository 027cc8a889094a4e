from hypothesis import example, given
from hypothesis import strategies as st

from replayforge.api_schema.parsing.documents import parse_document
from replayforge.api_schema.parsing.writing import as_yaml

TRICKY = ["1e3", "no", "2024-05-01", "0o7", "1_000", "~", "a: b #c", "=", "<<", "\x85", " a", ""]
VALUES = st.text(max_size=8) | st.floats(-1e30, 1e30) | st.booleans() | st.none()


@example({text: [text, 1e-5, 1e22] for text in TRICKY})
@given(st.dictionaries(st.text(max_size=4), VALUES | st.lists(VALUES, max_size=3), max_size=3))
def test_written_yaml_reads_back_unchanged(document):
    assert repr(parse_document(as_yaml(document))) == repr(document)
