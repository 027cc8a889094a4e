"""A sweep's base spec, with values laid over it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import JsonValue

from replayforge.api_schema.base import MAX_NAME_LENGTH
from replayforge.api_schema.parsing.paths import with_value
from replayforge.api_schema.parsing.problems import Fault, InvalidInput, invalid
from replayforge.api_schema.references import FindSource, References, read_spec
from replayforge.api_schema.sections.evaluation import INFO_PREFIX, Direction
from replayforge.api_schema.spec import ExperimentSpec

Values = dict[str, JsonValue]  # by dotted path


class Variant(NamedTuple):
    """One point of a grid, or of a search's space."""

    values: Values
    document: Any  # the base spec with `values` laid over it, before resolution
    specs: list[ExperimentSpec]  # one for each seed
    references: References

    def with_seeds(self, name: str, seeds: Sequence[int]) -> "Variant":
        """Names each spec after the sweep, the values and the seed."""
        specs = [
            self.specs[0].replace(
                name=run_name(name, f"{label(self.values)} seed={seed}"), seed=seed
            )
            for seed in seeds
        ]
        return self._replace(specs=specs)


class Template(NamedTuple):
    base: dict[str, JsonValue]
    section: str  # the field of the sweep that gives the values
    find_source: FindSource | None = None

    def variant(self, values: Values) -> Variant:
        """Raises `InvalidInput`."""
        document: Any = self.base
        with self.locating(values):
            for path in sorted(values, key=len):  # `agent` goes in before `agent.gamma`
                document = with_value(document, path, values[path])
            spec, references = read_spec(document, self.find_source)
        return Variant(values, document, [spec], references)

    @contextmanager
    def locating(self, values: Values) -> Iterator[None]:
        """Moves the faults in one variant's spec to the places in the sweep that caused them."""
        try:
            yield
        except InvalidInput as error:
            raise InvalidInput(self._locate(fault, values) for fault in error.faults) from None

    def _locate(self, fault: Fault, values: Values) -> Fault:
        is_swept = any(overlaps(fault.field, path) for path in values)
        field = f"{self.section if is_swept else 'base'}.{fault.field}".rstrip(".")
        return Fault(field=field, message=fault.message + f" (with {label(values)})" * bool(values))


def overlaps(path: str, other: str) -> bool:
    """Whether two dotted paths are the same, or one lies within the other."""
    return f"{path}.".startswith(f"{other}.") or other.startswith(f"{path}.")


def require_one_discount(variants: Sequence[Variant]) -> None:
    """Estimates with different discounts cannot be ranked."""
    estimated = [variant.specs[0] for variant in variants if variant.specs[0].has_only_logs]
    given = {x.agent.gamma if x.evaluation.gamma is None else x.evaluation.gamma for x in estimated}
    if len(given) > 1:
        raise invalid(
            "base.evaluation.gamma", "must be set, so that all estimates have one discount"
        )


def shared_ranking(variants: Sequence[Variant]) -> tuple[str, Direction] | None:
    """The metric and its direction, if all variants agree on what is best."""
    evaluations = [variant.specs[0].evaluation for variant in variants]
    distinct = {
        (x.metric, x.direction, x.info.get(x.metric.removeprefix(INFO_PREFIX))) for x in evaluations
    }
    return distinct.pop()[:2] if len(distinct) == 1 else None


def label(values: Values) -> str:
    """The values as one printable line. A path is cut to its last key, if that is unique."""
    keys = [path.rpartition(".")[2] for path in values]
    words = []
    for key, (path, value) in zip(keys, values.items(), strict=True):
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        words.append(f"{key if keys.count(key) == 1 else path}={text}")
    return "".join(filter(str.isprintable, " ".join(words)))


def run_name(sweep_name: str, details: str) -> str:
    """A name that is too long loses the start of `details`, and the end of the sweep's name."""
    tail = f" {details}".replace("  ", " ")[-(MAX_NAME_LENGTH - 32) :]
    return sweep_name[: MAX_NAME_LENGTH - len(tail)] + tail
