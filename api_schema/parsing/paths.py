"""Changes to a document, by dotted path."""

from typing import Any

from replayforge.api_schema.parsing.documents import check_plain
from replayforge.api_schema.parsing.problems import invalid


def with_value(document: Any, path: str, value: Any) -> Any:
    """A copy with `value` at `path`. Never edits in place, since YAML aliases share nodes."""
    keys = path.split(".")
    check_plain(value, tuple(keys))
    return _with_value(document, keys, 0, value)


def _with_value(node: Any, keys: list[str], depth: int, value: Any) -> Any:
    if depth == len(keys):
        return value
    key, parent = keys[depth], ".".join(keys[:depth])
    if isinstance(node, list):
        if not key.isdecimal() or int(key) >= len(node):
            raise invalid(parent, f"is a list of {len(node)}, and has no item {key}")
        items = list(node)
        items[int(key)] = _with_value(node[int(key)], keys, depth + 1, value)
        return items
    if node is not None and not isinstance(node, dict):
        raise invalid(parent, f"is a single value, and has no key {key}")
    mapping = node or {}
    return mapping | {key: _with_value(mapping.get(key), keys, depth + 1, value)}
