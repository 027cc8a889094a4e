import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replayforge.api_schema.parsing.documents import parse_document, with_lines
from replayforge.api_schema.parsing.problems import Fault, InvalidInput


def bomb(template):
    levels = [f"a{n}: &a{n} {template.format(', '.join([f'*a{n - 1}'] * 9))}" for n in range(1, 12)]
    return "\n".join(["a0: &a0 {x: 1}", *levels])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-4", 0.0001),
        ("1e6", 1_000_000),
        ("100_000", 100_000),
        ("[1e-4, 3]", [0.0001, 3]),
        ("010", 10),
        ("no", "no"),
        ("12:30", "12:30"),
        ("2024-05-01", "2024-05-01"),
        ("'1e5'", "1e5"),
    ],
)
def test_values_are_read_as_yaml_1_2(text, expected):
    assert parse_document(f"kwargs:\n  x: {text}") == {"kwargs": {"x": expected}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["name: café\r\nseed: 1\r\n", '{\t"name": "café", "seed": 1}'])
def test_files_as_editors_save_them(text, encoding):
    assert parse_document(text.encode(encoding)) == {"name": "café", "seed": 1}


def test_aliases_and_merge_keys_work():
    assert parse_document("a: &a {x: 1}\nb: {<<: *a, y: 2}")["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a: 1\nb: 2\na: 3", "line 3.*duplicate key"),
        ('{"a": 1, "a": 2}', "duplicate key 'a'"),
        ("a:\n\tb: 1", "line 2"),
        ("a:\u00a01\nb: 2", "line 1 has a no-break space"),
        ("a: {b: .nan}", "a.b: should be a finite number"),
        ('{"a": [1e999]}', "a.0: should be a finite number"),
        pytest.param("a: 0x" + "f" * 9000, "a: is a whole number of more than", id="huge"),
        pytest.param("[" * 100_000, "nested more than", id="deep-json"),
        pytest.param("a: " + "[" * 100 + "]" * 100, "nested more than", id="deep-yaml"),
        pytest.param(bomb("[{}]"), "expands to more than", id="alias-bomb"),
        pytest.param(bomb("{{<<: [{}]}}"), "expands to more than", id="merge-bomb"),
        pytest.param(f"[&a {'x' * 10**5}{', *a' * 11}]", "expands past 1048576", id="text-bomb"),
        pytest.param("%YAML 1.1\n---\na: 1" + ":1" * 10**5, "number is too long", id="base-60"),
        # The syntax errors at the end of these are never reached.
        pytest.param("- 1\n" * 10_001 + "\t", "more than 10000 YAML values", id="long-yaml"),
        pytest.param("- " * 34 + "\n\t", "nested more than", id="deep-block"),
        pytest.param("a: " + "[" * 40 + "@", "nested more than", id="deep-lookahead"),
        pytest.param("a: " + "{" * 40 + "@", "nested more than", id="deep-mappings"),
        ("&a [*a]", "expands to more than"),
        ("a: {1: b}", "a: has a key that is not text"),
        ("a: !!binary aGk=", "a: is of type bytes"),
        ("a: !!python/name:os.getcwd ''", "could not determine a constructor"),
        ('{"a": "\\ud800"}', "a: holds text that is not valid Unicode"),
        ("a: 1\nname: café".encode("latin-1"), "line 2: the document is not UTF-8"),
        ('{\n\t"a": 1,\n\t"b": {"a": 2,\n"a": 3}}', "line 4: .*duplicate key 'a'"),
    ],
)
def test_a_refusal_names_the_cause(content, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_document(content)


PIECES = [*"-?:,[]{}#|>'\"\n ", "&a ", "*a", "<<: ", "a: ", "0x", "1e", "_", "%YAML 1.3\n", "---\n"]
TAGS = [f"!!{tag} " for tag in ["int", "float", "bool", "set", "omap", "pairs", "map", "timestamp"]]


@given(st.lists(st.sampled_from(PIECES + TAGS), max_size=12).map("".join) | st.binary())
def test_anything_is_refused_or_fits_in_json(content):
    try:
        document = parse_document(content)
    except InvalidInput:
        return
    assert json.loads(json.dumps(document, allow_nan=False)) == document


@pytest.mark.parametrize("start", ["", "# YAML\n"])
def test_json_and_yaml_nest_equally_deep(start):
    assert parse_document(start + "[" * 32 + "1" + "]" * 32)
    with pytest.raises(InvalidInput, match="nested more than 32"):
        parse_document(start + "[" * 33 + "1" + "]" * 33)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("field", "line"),
    [
        ("env.wrappers.1.import", 6),
        ("env.id", 2),  # missing, so its section stands in
        ("grid.agent.gamma", 9),
        ("grid.agent.type", 8),
        ("stop", None),
        ("", None),
    ],
)
def test_a_fault_gets_the_line_of_its_field(field, line, encoding):
    lines = ["# é", "env:", "  wrappers:", "  - {}", "  - kwargs: {}", "    import: 3", "grid:"]
    text = "\r\n".join([*lines, "  agent: [{}]", "  agent.gamma: [2]"])
    [fault] = with_lines([Fault(field=field, message="")], text.encode(encoding))
    assert fault.line == line
