"""JSON and YAML 1.2, read into plain data of bounded size."""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.scanner import Scanner

from replayforge.api_schema.parsing.problems import Fault, InvalidInput, invalid

MAX_DOCUMENT_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_YAML_VALUES = 10_000  # counting keys, with every alias expanded; YAML is slow to parse
MAX_YAML_CHARACTERS = 2**20  # in all keys and values, with every alias expanded
_MAX_BASE_60_DIGITS = 16
# ruamel raises built-in exceptions for odd tags and directives, such as `!!bool maybe`.
_YAML_ERRORS = (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError)
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_TOO_MANY = f"the document expands to more than {MAX_YAML_VALUES} YAML values; JSON may have more"


class _Scanner(Scanner):
    """Limits nesting early: the scanner looks 1,024 characters ahead, in quadratic time."""

    def fetch_flow_collection_start(self, TokenClass: Any, to_push: str) -> None:
        if self.flow_level > MAX_DEPTH:
            raise invalid("", f"the document {_TOO_DEEP}")
        super().fetch_flow_collection_start(TokenClass, to_push)


class _Composer(Composer):
    """Stops at the limits on depth and size, without parsing the rest of the document."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # YAML allows an anchor to be redefined
        self._values = self._levels = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += 1
        if self._values > MAX_YAML_VALUES:
            raise invalid("", _TOO_MANY)
        if self._levels > MAX_DEPTH:
            raise invalid("", f"the document {_TOO_DEEP}")
        self._levels += 1
        node = super().compose_node(parent, index)
        self._levels -= 1
        return node


class _Constructor(SafeConstructor):
    """YAML 1.2 has no dates, so `name: 2024-05-01` is text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _DuplicateKey(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"found duplicate key {key[:80]!r}")
        self.key = key


def parse_document(content: bytes | str, json_only: bool = False) -> Any:
    """Parses JSON or YAML into data that JSON can hold, or raises `InvalidInput`."""
    if len(content) > MAX_DOCUMENT_BYTES:
        raise invalid("", f"the document is larger than {MAX_DOCUMENT_BYTES} bytes")
    try:
        document = parse_json(content)
    except InvalidInput as error:
        if isinstance(error.__cause__, _DuplicateKey):
            key = error.__cause__.key
            raise invalid("", str(error), _line_of_repeat(_try_compose(content), key)) from None
        if json_only or not isinstance(error.__cause__, json.JSONDecodeError):
            raise
        document = _parse_yaml(content)
    check_plain(document)
    return document


def parse_json(content: bytes | str) -> Any:
    """Parses JSON without `check_plain`, which would be slow on large arrays."""
    try:
        return json.loads(content, object_pairs_hook=_without_duplicates)
    except RecursionError:
        raise invalid("", f"the document {_TOO_DEEP}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise invalid("", "the document is not UTF-8 text; save it as UTF-8", line) from None
    except ValueError as error:
        raise invalid("", f"not valid JSON: {error}") from error


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _DuplicateKey(key)
    return mapping


def _reader() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner, yaml.Composer, yaml.Constructor = _Scanner, _Composer, _Constructor
    return yaml


def _parse_yaml(content: bytes | str) -> Any:
    yaml = _reader()
    try:
        root = yaml.compose(content)
        if root is None:
            return None
        _check_expansion(root)
        return yaml.constructor.construct_document(root)
    except InvalidInput:
        raise
    except RecursionError:
        raise invalid("", f"the document {_TOO_DEEP}") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise invalid(
            "", f"not valid YAML{place}: {cause[:300]}{_no_break_space_hint(content)}"
        ) from None
    except _YAML_ERRORS as error:
        raise invalid("", f"not valid YAML: {' '.join(str(error).split())[:300]}") from None


def _no_break_space_hint(content: bytes | str) -> str:
    text = content if isinstance(content, str) else content.decode(errors="replace")
    if not (found := re.search(r"(^ *|:)\u00a0", text, re.MULTILINE)):
        return ""
    line = text.count("\n", 0, found.start()) + 1
    return f"; line {line} has a no-break space where YAML needs a plain one"


def with_lines(faults: Sequence[Fault], content: bytes) -> list[Fault]:
    """Gives each fault the line of its field in the document, or else of the section around it."""
    root = _try_compose(content) if any(fault.field for fault in faults) else None
    return [x.model_copy(update={"line": x.line or _line_of(root, x.field)}) for x in faults]


def _try_compose(content: bytes | str) -> Node | None:
    """The node tree, for line numbers, of YAML or JSON. None if it is one line, or invalid."""
    if len(content.strip().splitlines()) > 1:
        with suppress(RecursionError, *_YAML_ERRORS):
            return _reader().compose(content)
    return None


def _children(node: Node | None) -> list[tuple[str, int, Node]]:
    """The key, line number and value of each child of a mapping or a list."""
    if isinstance(node, MappingNode):
        pairs = [(key, value) for key, value in node.value if isinstance(key, ScalarNode)]
        return [(key.value, key.start_mark.line + 1, value) for key, value in pairs]
    items = node.value if isinstance(node, SequenceNode) else []
    return [(str(index), item.start_mark.line + 1, item) for index, item in enumerate(items)]


def _line_of(node: Node | None, field: str) -> int | None:
    # Try the longest key first, since the keys of a sweep's grid have dots in them.
    for key, line, value in sorted(_children(node), key=lambda child: -len(child[0])):
        if key and f"{field}.".startswith(f"{key}."):
            return _line_of(value, field[len(key) + 1 :]) or line
    return None


def _line_of_repeat(node: Node | None, key: str) -> int | None:
    children = _children(node)
    repeats = [line for name, line, _ in children if name == key][1:]
    below = (_line_of_repeat(value, key) for _, _, value in children)
    return next(filter(None, itertools.chain(repeats, below)), None)


def _check_expansion(root: Node) -> None:
    """Limits the size with aliases expanded. Must run before construction expands merge keys."""
    pending, count, characters = [root], 1, 0
    while pending:
        node = pending.pop()
        if isinstance(node, ScalarNode):
            characters += len(node.value)
            if characters > MAX_YAML_CHARACTERS:
                raise invalid("", f"the document expands past {MAX_YAML_CHARACTERS} characters")
            # `%YAML 1.1` reads 1:2:3 in base 60, in quadratic time.
            is_number = str(node.tag).endswith((":int", ":float"))
            if is_number and node.value.count(":") > _MAX_BASE_60_DIGITS:
                raise ValueError("a number is too long")
        children = node.value if isinstance(node, SequenceNode) else []
        if isinstance(node, MappingNode):
            children = [part for pair in node.value for part in pair]
        count += len(children)
        if count > MAX_YAML_VALUES:
            raise invalid("", _TOO_MANY)
        pending.extend(children)


def check_plain(value: Any, path: tuple[str, ...] = ()) -> None:
    """Refuses what could not be stored, or sent on as JSON."""
    problem = None
    if len(path) > MAX_DEPTH:
        problem = _TOO_DEEP
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise invalid(".".join(path), "has a key that is not text; put it in quotes")
            check_plain(key, path)
            check_plain(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            check_plain(item, (*path, str(index)))
    elif isinstance(value, str):
        if value.encode(errors="replace").decode() != value:
            problem = "holds text that is not valid Unicode"
    elif isinstance(value, float):
        if not math.isfinite(value):
            problem = f"should be a finite number (got {value})"
    elif isinstance(value, int):
        if value.bit_length() > 64:
            problem = "is a whole number of more than 64 bits"
    elif value is not None:
        problem = f"is of type {type(value).__name__}, which JSON cannot hold"
    if problem:
        raise invalid(".".join(path), problem)
