"""Spec files, and `--set`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from replayforge._api_schema.documents import MAX_DOCUMENT_BYTES, check_plain, parse_document
from replayforge._api_schema.problems import InvalidInput, invalid


def load(path: Path, overrides: Sequence[str]) -> dict[str, Any]:
    with sys.stdin.buffer if path == Path("-") else path.expanduser().open("rb") as file:
        document = parse_document(file.read(MAX_DOCUMENT_BYTES + 1))
    if not isinstance(document, dict):
        raise invalid("", f"{path} should hold a mapping with env, agent and stop")
    return apply_overrides(document, overrides)


def apply_overrides(document: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        path, equals, text = override.partition("=")
        keys = path.strip().split(".")
        if not equals or not all(keys):
            raise invalid("--set", f"{override!r} should look like agent.gamma=0.9")
        try:
            value = parse_document(text)
        except InvalidInput as error:
            raise invalid(path, str(error)) from None
        check_plain(value, tuple(keys))
        document = _with_value(document, keys, 0, value)
    return document


def _with_value(node: Any, keys: list[str], depth: int, value: Any) -> Any:
    """Copies along the path, since a YAML alias may share these nodes with another part."""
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
