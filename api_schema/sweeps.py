"""A hyperparameter sweep: every point of a grid, with every seed."""

import itertools
import json
import math
from datetime import datetime
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from replayforge.api_schema.base import MAX_NAME_LENGTH, Bounds, Name, Seed, SpecModel, conflict
from replayforge.api_schema.parsing.paths import with_value
from replayforge.api_schema.parsing.problems import Fault, InvalidInput, invalid
from replayforge.api_schema.references import FindSource, References, read_spec
from replayforge.api_schema.sections.evaluation import Direction
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import State
from replayforge.api_schema.tokens import ADMIN, Owner

MAX_EXPERIMENTS = 1000
_MAX_BYTES = 16 * 2**20  # of all of a sweep's specs, before resolution
Values = dict[str, JsonValue]  # by dotted path


class Variant(NamedTuple):
    """One point of the grid."""

    values: Values
    document: Any  # the base spec with `values` laid over it, before resolution
    specs: list[ExperimentSpec]  # one for each seed
    references: References


class SweepSpec(SpecModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "base": {
                        "env": {"id": "CartPole-v1"},
                        "agent": {"type": "dqn"},
                        "stop": {"env_steps": 20000},
                    },
                    "grid": {"agent.gamma": [0.9, 0.99]},
                    "seeds": [0, 1, 2],
                }
            ]
        }
    )

    name: Name | None = Field(
        None, description="A label for the sweep. Default: the base spec's name, with `-sweep`."
    )
    base: dict[str, JsonValue] = Field(
        description="The spec that every experiment starts from. The grid may supply fields that "
        "it lacks."
    )
    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = Field(
        {}, description="The values to try, by their dotted paths in the spec."
    )
    seeds: list[Seed] | None = Field(
        None,
        min_length=1,
        description="The seeds to run each point of the grid with. Default: the base spec's seed.",
    )
    max_concurrent: Annotated[int, Bounds(ge=1, le=MAX_EXPERIMENTS)] = Field(
        4, description="The most experiments of this sweep that run at once."
    )

    def resolved_name(self, find_source: FindSource | None = None) -> str:
        if self.name:
            return self.name
        _, first, _ = self._read(
            {path: values[0] for path, values in self.grid.items()}, find_source
        )
        return f"{first.name[: MAX_NAME_LENGTH - 6]}-sweep"

    def variants(self, find_source: FindSource | None = None) -> list[Variant]:
        """Raises `InvalidInput` unless every point of the grid gives a valid spec."""
        name, rows = self.resolved_name(find_source), itertools.product(*self.grid.values())
        variants = [
            self._variant(name, dict(zip(self.grid, row, strict=True)), find_source) for row in rows
        ]
        _require_one_discount([variant.specs[0] for variant in variants])
        return variants

    def _variant(self, name: str, values: Values, find_source: FindSource | None) -> Variant:
        document, spec, references = self._read(values, find_source)
        specs = []
        for seed in self.seeds or [spec.seed]:
            tail = f" {label(values)} seed={seed}".replace("  ", " ")[-(MAX_NAME_LENGTH - 32) :]
            specs.append(spec.replace(name=name[: MAX_NAME_LENGTH - len(tail)] + tail, seed=seed))
        return Variant(values, document, specs, references)

    def _read(
        self, values: Values, find_source: FindSource | None
    ) -> tuple[Any, ExperimentSpec, References]:
        document: Any = self.base
        try:
            for path in sorted(values, key=len):  # `agent` goes in before `agent.gamma`
                document = with_value(document, path, values[path])
            return document, *read_spec(document, find_source)
        except InvalidInput as error:
            raise InvalidInput(locate(fault, values) for fault in error.faults) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = math.prod(map(len, self.grid.values())) * len(self.seeds or [0])
        if count > MAX_EXPERIMENTS:
            raise conflict("grid", f"with the seeds, makes more than {MAX_EXPERIMENTS} experiments")
        largest = [max(map(json.dumps, values), key=len) for values in self.grid.values()]
        if count * sum(map(len, [json.dumps(self.base), *largest])) > _MAX_BYTES:
            raise conflict("base", f"{count} copies of the spec exceed {_MAX_BYTES} bytes")
        lists = {f"grid.{path}": values for path, values in self.grid.items()}
        for field, values in (lists | {"seeds": self.seeds or []}).items():
            if len({json.dumps(value, sort_keys=True) for value in values}) < len(values):
                raise conflict(field, "lists a value twice")
        for path in self.grid:
            if path in ("seed", "name"):
                advice = "list seeds in `seeds`" if path == "seed" else "the sweep names each run"
                raise conflict(f"grid.{path}", f"cannot be swept; {advice}")
            if not all(path.split(".")):
                raise conflict("grid", f"{path[:80]!r} should be a path like agent.gamma")
        return self


def _require_one_discount(specs: list[ExperimentSpec]) -> None:
    """Estimates with different discounts cannot be ranked."""
    estimated = [spec for spec in specs if spec.has_only_logs]
    given = {x.agent.gamma if x.evaluation.gamma is None else x.evaluation.gamma for x in estimated}
    if len(given) > 1:
        raise invalid(
            "base.evaluation.gamma", "must be set, so that all estimates have one discount"
        )


def label(values: Values) -> str:
    """The values as one printable line. A path is cut to its last key, if that is unique."""
    keys = [path.rpartition(".")[2] for path in values]
    words = []
    for key, (path, value) in zip(keys, values.items(), strict=True):
        text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        words.append(f"{key if keys.count(key) == 1 else path}={text}")
    return "".join(filter(str.isprintable, " ".join(words)))


def locate(fault: Fault, values: Values) -> Fault:
    """Moves a fault in one variant's spec to the place in the sweep that caused it."""
    is_swept = any(
        f"{fault.field}.".startswith(f"{path}.") or path.startswith(f"{fault.field}.")
        for path in values
    )
    field = f"{'grid' if is_swept else 'base'}.{fault.field}".rstrip(".")
    return Fault(field=field, message=fault.message + f" (with {label(values)})" * bool(values))


class SettingSummary(BaseModel):
    values: Values = Field(
        description="The values of this point of the grid, by their dotted paths."
    )
    experiments: list[str] = Field(
        description="The ids of this point's experiments, in the order of the seeds."
    )
    scores: list[float] = Field(
        description="The final score of each experiment that has succeeded, on fresh episodes."
    )
    failed: int = Field(
        description="How many experiments failed. They have no score, so `iqm` may be too high."
    )
    iqm: float | None = Field(description="The interquartile mean of the scores.")
    low: float | None = Field(
        description="The lower end of a 95% bootstrap interval of `iqm`; `high` is the upper end."
    )
    high: float | None
    info: dict[str, float] = Field(
        {}, description="The interquartile mean of each key of `evaluation.info`."
    )


class SweepEntry(BaseModel):
    id: str
    name: str
    owner: Owner = ADMIN
    max_concurrent: int
    created_at: datetime


class Sweep(SweepEntry):
    state: State = Field(
        description="`queued` or `running` while any experiment is under way. Then the first of "
        "`suspended`, `cancelled` and `failed` that any has, or else `succeeded`."
    )
    states: dict[str, int] = Field(description="How many experiments are in each state.")
    experiments: list[str] = Field(
        description="The ids of the sweep's experiments, without any that were deleted."
    )
    metric: str = Field(
        description="What the scores measure: the experiments' `evaluation.metric`, or the mean "
        "return if they disagree.",
        examples=["return", "success", "info_cost"],
    )
    direction: Direction = Field("max", description="Whether the best score is highest or lowest.")
    summary: list[SettingSummary] = Field(
        description="The results of each point of the grid, best first."
    )
