"""The fields of a spec that refer to a dataset or an experiment.

A user may write a name or an id. A stored spec holds only ids.
"""

from collections.abc import Callable
from typing import Any

from replayforge.api_schema.fine_tuning import (
    check_reward_scale,
    following,
    with_gentle_exploration,
)
from replayforge.api_schema.parsing.problems import validate
from replayforge.api_schema.spec import ExperimentSpec

References = dict[str, str]  # a dotted field to an id or a name
FindSource = Callable[[str], ExperimentSpec | None]  # by an id or a name
SOURCE_FIELD = "initial_weights.experiment"  # the other references are to datasets
_FIELDS = ("data.offline", "data.demonstrations", "data.examples", SOURCE_FIELD)
_PLACEHOLDER = "0" * 12


def read_spec(
    document: Any, find_source: FindSource | None = None
) -> tuple[ExperimentSpec, References]:
    """Resolves a submitted spec. Its references hold a placeholder until `with_references`.

    With `find_source`, a spec that has `initial_weights` follows that experiment's settings.
    """
    references = {}
    for field in _FIELDS:
        section, key = field.split(".")
        values = document.get(section) if isinstance(document, dict) else None
        if isinstance(values, dict) and isinstance(values.get(key), str):
            references[field] = values[key]
            document = document | {section: values | {key: _PLACEHOLDER}}
    name = references.get(SOURCE_FIELD)
    source = find_source(name) if find_source and name is not None else None
    spec = validate(ExperimentSpec, following(document, source) if source else document)
    if source:
        check_reward_scale(spec, source)
    return with_gentle_exploration(spec), references


def references_of(spec: ExperimentSpec) -> References:
    source = spec.initial_weights
    return spec.data.ids() | ({SOURCE_FIELD: source.experiment} if source else {})


def with_references(spec: ExperimentSpec, ids: References) -> ExperimentSpec:
    for field, value in ids.items():
        spec = spec.replace_at(field, value)
    return spec
