"""Rewrites the generated blocks of the manual from the models: `python -m docs.generate`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from replayforge._api_schema.spec import ExperimentSpec

DOCS = Path(__file__).parent
_BLOCK = re.compile(r"(<!-- generated: (?P<name>.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if arguments := get_args(annotation):
        return [model for argument in arguments for model in _models_in(argument)]
    return (
        [annotation] if isinstance(annotation, type) and issubclass(annotation, BaseModel) else []
    )


def settings(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each setting's path, default and meaning. A default that follows others is in the meaning."""
    for name, field in model.model_fields.items():
        path, nested = prefix + (field.alias or name), _models_in(field.annotation)
        if path in ("agent", "type"):
            continue
        if field.description:
            has_default = not field.is_required() and field.default_factory is None
            yield path, f"`{json.dumps(field.default)}`" if has_default else "", field.description
        for inner in nested:
            yield from settings(inner, f"{path}.")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def settings_table(rows: Iterator[tuple[str, str, str]]) -> str:
    return table(["Setting", "Default", "Meaning"], [[f"`{path}`", *rest] for path, *rest in rows])


def block(name: str) -> str:
    return settings_table(settings(ExperimentSpec))


def render(page: Path) -> str:
    return _BLOCK.sub(lambda found: found[1] + block(found["name"]) + found[3], page.read_text())


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(render(page))
