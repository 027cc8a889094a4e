"""Reads spec and sweep files, and applies `--set` overrides."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from replayforge.api_schema.parsing.documents import MAX_DOCUMENT_BYTES, parse_document, with_lines
from replayforge.api_schema.parsing.paths import with_value
from replayforge.api_schema.parsing.problems import Fault, InvalidInput, invalid
from replayforge.client import ApiError


@contextmanager
def opened(path: Path, overrides: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    """Yields the document. Validation errors, local or from the API, gain their line numbers."""
    with sys.stdin.buffer if path == Path("-") else path.expanduser().open("rb") as file:
        content = file.read(MAX_DOCUMENT_BYTES + 1)
    changed = tuple(f"{override.partition('=')[0].strip()}." for override in overrides or [])
    try:
        if not isinstance(document := parse_document(content), dict):
            raise invalid("", f"{path} should hold a mapping of keys to values")
        yield apply_overrides(document, overrides or [])
    except InvalidInput as error:
        raise _with_line_numbers(error.faults, content, changed) from None
    except ApiError as error:
        if not error.errors:
            raise
        raise _with_line_numbers(
            [Fault(**fault) for fault in error.errors], content, changed
        ) from None


def _with_line_numbers(
    faults: list[Fault], content: bytes, changed: tuple[str, ...]
) -> InvalidInput:
    """A setting that `--set` changed gets no line, since the file's value is not at fault."""
    pairs = zip(faults, with_lines(faults, content), strict=True)
    return InvalidInput(bare if f"{bare.field}.".startswith(changed) else x for bare, x in pairs)


def apply_overrides(document: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        path, equals, text = override.partition("=")
        if not equals or not all(path.strip().split(".")):
            raise invalid("--set", f"{override!r} should look like agent.gamma=0.9")
        try:
            value = parse_document(text)
        except InvalidInput as error:
            raise invalid(path, str(error)) from None
        document = with_value(document, path.strip(), value)
    return document
