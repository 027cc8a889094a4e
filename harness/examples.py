"""Reads the specs in `examples/`."""

from typing import Any

from harness import CHECKOUT
from replayforge.api_schema.parsing.documents import parse_document


def example(name: str, **changes: dict[str, Any]) -> dict[str, Any]:
    """The example's spec, with `changes` merged into the sections that they name."""
    [path] = (CHECKOUT / "examples").rglob(f"{name}.yaml")
    spec = parse_document(path.read_bytes())
    return spec | {section: spec.get(section, {}) | new for section, new in changes.items()}
