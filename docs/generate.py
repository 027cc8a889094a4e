"""Rewrites the generated blocks of the manual from the models: `python -m docs.generate`."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from replayforge.api_schema.agents import AGENT_TYPES
from replayforge.api_schema.agents.plugin import PluginOptions
from replayforge.api_schema.agents.support import FEATURES, UNSUPPORTED
from replayforge.api_schema.json_schema import spec_schema
from replayforge.api_schema.parsing.problems import models_in
from replayforge.api_schema.search_space import Dimension
from replayforge.api_schema.sections.spaces import SpaceSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.sweeps import SweepSpec

Setting = tuple[str, str, str]  # path, default, meaning
DOCS = Path(__file__).parent
SCHEMA = DOCS / "spec.schema.json"
_MODELS = (*AGENT_TYPES.values(), PluginOptions, SpaceSpec, SweepSpec, Dimension)
_CLASSES = {base.__name__: base for kind in _MODELS for base in kind.__mro__}
_PRESET_PATHS = [
    "gamma",
    "n_step",
    "learning_rate",
    "batch_size",
    "target_every_updates",
    "samples_per_insert",
    "priority_exponent",
]
_BLOCK = re.compile(r"(<!-- generated: (?P<name>.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def settings(model: type[BaseModel], prefix: str = "") -> Iterator[Setting]:
    """A default that depends on other settings is left blank. Its description explains it."""
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        if path in ("agent", "type") and model is not SpaceSpec:
            continue
        if field.description:
            is_fixed = not field.is_required() and field.default_factory is None
            default = f"`{json.dumps(field.default, default=_non_null)}`" if is_fixed else ""
            yield path, default, field.description
        for inner in models_in(field.annotation):
            if inner not in (SpaceSpec, Dimension):  # each has a table of its own
                yield from settings(inner, f"{path}.")


def _non_null(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(exclude_none=True)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def settings_table(rows: Iterable[Setting]) -> str:
    return table(["Setting", "Default", "Meaning"], [[f"`{path}`", *rest] for path, *rest in rows])


def _presets() -> Iterator[list[str]]:
    for name in AGENT_TYPES:
        spec = ExperimentSpec.defaults_for(name)
        values = spec.agent.model_dump() | spec.replay.model_dump()
        yield [
            name,
            *(
                f"{values[path]:g}" if values.get(path) is not None else ""
                for path in _PRESET_PATHS
            ),
        ]


def block(name: str) -> str:
    match name.split():
        case ["spec"]:
            return settings_table(settings(ExperimentSpec))
        case ["unsupported"]:
            agents: dict[tuple[str, str], list[str]] = {}
            for (agent, feature), why in UNSUPPORTED.items():
                field, _, value = FEATURES[feature]
                setting = f"{field}: {value}" if value else field
                agents.setdefault((setting, why), []).append(f"`{agent}`")
            rows = [
                [", ".join(names), f"`{field}`", why[0].upper() + why[1:]]
                for (field, why), names in agents.items()
            ]
            return table(["Agent", "Refuses", "Why"], rows)
        case ["defaults"]:
            return table(["Agent", *(f"`{path}`" for path in _PRESET_PATHS)], list(_presets()))
        case [options, *shown_above]:  # a class's settings, less those of the others named
            known = {path for above in shown_above for path, *_ in settings(_CLASSES[above])}
            return settings_table(row for row in settings(_CLASSES[options]) if row[0] not in known)
    raise ValueError(f"no such block: {name}")


def render(page: Path) -> str:
    return _BLOCK.sub(lambda found: found[1] + block(found["name"]) + found[3], page.read_text())


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(render(page))
    SCHEMA.write_text(spec_schema())
