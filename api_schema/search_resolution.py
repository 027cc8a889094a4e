"""Works out a search's space from the base spec, and checks it as far as that is possible."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Any

from replayforge.api_schema.fine_tuning import WEIGHT_SETTINGS
from replayforge.api_schema.parsing.problems import InvalidInput, invalid
from replayforge.api_schema.search_space import Dimension, Space
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.variants import (
    Template,
    Values,
    Variant,
    require_one_discount,
    shared_ranking,
)

SECTION = "search.space"
RATE, FINAL_RATE = "agent.learning_rate", "agent.final_learning_rate"
MAX_CORNERS = 256
_ABSENT = object()


def resolve_space(template: Template, given: Space | None) -> Space:
    """Says of each range whether it is whole. Empty while the agent is still to be picked."""
    if given is None:
        spec = checked_corners(template, {})[0].specs[0]
        return default_space(template, spec) if spec.agent.search_space() else {}
    lowest = {path: x.choices[0] if x.choices else float(x.low) for path, x in given.items()}
    lowest |= {path: int(x.low) for path, x in given.items() if not x.choices and not x.low % 1}
    return {
        path: dimension
        if dimension.choices or dimension.integer is not None
        else dimension.replace(integer=_is_whole(template, lowest, path, dimension))
        for path, dimension in given.items()
    }


def default_space(template: Template, resolved: ExperimentSpec) -> Space:
    """The agent's own space, less what the base sets and what does not suit the rest of the spec.

    `resolved` is the base, after the probe if that picks the agent.
    """
    with_agent = Template(resolved.model_dump(mode="json"), SECTION)
    agent = resolved.agent
    offered = agent.search_space() | ({} if resolved.data.offline else agent.exploration_space())
    fixed = {f"agent.{name}" for name in WEIGHT_SETTINGS if resolved.initial_weights}
    space = {
        path: dimension
        for path, dimension in offered.items()
        if path not in fixed
        and _value_at(template.base, path) is _ABSENT
        and all(_is_valid(each, {path: dimension}) for each in (template, with_agent))
    }
    if space:
        return space
    is_named = not template.variant({}).specs[0].awaits_agent
    what = f"{agent.type} would search" if is_named else "can be searched with no agent named"
    raise invalid(SECTION, f"is needed, since base sets all that {what}")


def final_rate_share(template: Template, resolved: ExperimentSpec) -> float | None:
    """How far the base's learning rate falls, if it does so by default."""
    final_rate = resolved.agent.final_learning_rate
    if final_rate is None or _value_at(template.base, FINAL_RATE) is not _ABSENT:
        return None
    return final_rate / resolved.agent.learning_rate


def checked_corners(template: Template, space: Space) -> list[Variant]:
    """Raises `InvalidInput` unless the corners of the space give specs that can be compared."""
    variants = [template.variant(values) for values in _corners(space)]
    require_one_discount(variants)
    if any(variant.specs[0].env.external for variant in variants):
        raise invalid("base.env.external", "gives no final scores, so trials cannot be ranked")
    stops = (variant.specs[0].stop for variant in variants)
    if not all(stop.env_steps or stop.updates or stop.seconds for stop in stops):
        raise invalid("base.stop", "needs env_steps, updates or seconds, so that every trial ends")
    if shared_ranking(variants) is None:
        raise invalid(SECTION, "must not change evaluation.metric, by which trials are compared")
    return variants


def _corners(space: Space) -> Iterator[Values]:
    """Every combination of extremes, or else a fixed sample in which each extreme occurs."""
    columns = [list(dimension.extremes) for dimension in space.values()]
    rows: Any = itertools.product(*columns)
    if math.prod(map(len, columns)) > MAX_CORNERS:
        shuffled = random.Random(0).sample
        repeated = ((column * MAX_CORNERS)[:MAX_CORNERS] for column in columns)
        rows = zip(*(shuffled(column, MAX_CORNERS) for column in repeated), strict=True)
    return (dict(zip(space, row, strict=True)) for row in rows)


def _is_valid(template: Template, space: Space) -> bool:
    try:
        checked_corners(template, space)
    except InvalidInput:
        return False
    return True


def _is_whole(template: Template, lowest: Values, path: str, dimension: Dimension) -> bool:
    """A typed field turns a whole number into its own type. A keyword argument keeps any."""

    def resolved_type(value: Any) -> type:
        spec = template.variant(lowest | {path: value}).specs[0]
        return type(_value_at(spec.model_dump(mode="json"), path))

    low, high = dimension.low, dimension.high
    if low % 1 or high % 1 or resolved_type(int(low)) is not int:
        return False  # a field that must be whole then refuses a corner
    if resolved_type(float(low)) is int:
        return True
    is_written_whole = isinstance(low, int) and isinstance(high, int) and high - low > 1
    return is_written_whole and not isinstance(_value_at(template.base, path), float)


def _value_at(document: Any, path: str) -> Any:
    """The value at `path`, or the single value that stands for a section above it."""
    for key in path.split("."):
        if isinstance(document, list):
            document = {str(index): item for index, item in enumerate(document)}
        if document is None or isinstance(document, dict):
            document = (document or {}).get(key, _ABSENT)
    return document
