"""A hyperparameter sweep: every point of a grid with every seed, or a search."""

import itertools
import json
import math
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from replayforge.api_schema import search_resolution
from replayforge.api_schema.base import MAX_NAME_LENGTH, Bounds, Name, Seed, SpecModel, conflict
from replayforge.api_schema.references import FindSource
from replayforge.api_schema.search import MAX_EXPERIMENTS, Search, SearchOptions
from replayforge.api_schema.search_space import Space, key_of
from replayforge.api_schema.sections.evaluation import Direction
from replayforge.api_schema.status import State
from replayforge.api_schema.tokens import ADMIN, Owner
from replayforge.api_schema.variants import Template, Values, Variant, require_one_discount

FINALIST_SEEDS = 3  # unless `seeds` lists them
_MAX_BYTES = 16 * 2**20  # of all of a sweep's specs, before resolution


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
        description="The spec that every experiment starts from. The grid or the space may supply "
        "fields that it lacks."
    )
    grid: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = Field(
        {}, description="The values to try, by their dotted paths in the spec."
    )
    search: SearchOptions | None = Field(
        None, description="A search, in place of `grid`. `{}` takes every default."
    )
    seeds: list[Seed] | None = Field(
        None,
        min_length=1,
        description="The seeds to run each point of the grid, or each finalist of the search, "
        "with. Default: the base spec's seed for a grid, and the three after it for a search.",
    )
    max_concurrent: Annotated[int, Bounds(ge=1, le=MAX_EXPERIMENTS)] = Field(
        4, description="The most experiments of this sweep that run at once."
    )

    @property
    def planned(self) -> int:
        """The most experiments that the sweep makes."""
        if search := self.search:
            seeds = len(self.seeds) if self.seeds else FINALIST_SEEDS
            finalists = search.finalists + (search.space is None)  # `base` is one too
            return search.trials + min(finalists, search.trials) * seeds
        return math.prod(map(len, self.grid.values())) * len(self.seeds or [0])

    def template(self, find_source: FindSource | None = None) -> Template:
        return Template(self.base, self._section, find_source)

    def resolved_name(self, find_source: FindSource | None = None) -> str:
        if self.name:
            return self.name
        values = {path: values[0] for path, values in self._listed_values().items()}
        first = self.template(find_source).variant(values).specs[0]
        return f"{first.name[: MAX_NAME_LENGTH - 6]}-sweep"

    def resolved_space(self, find_source: FindSource | None = None) -> Space:
        given = self.search.space if self.search else {}
        return search_resolution.resolve_space(self.template(find_source), given)

    def variants(self, find_source: FindSource | None = None) -> list[Variant]:
        """The points of the grid, or the corners of the space. Raises `InvalidInput`."""
        template = self.template(find_source)
        if self.search:
            return search_resolution.checked_corners(template, self.resolved_space(find_source))
        name, rows = self.resolved_name(find_source), itertools.product(*self.grid.values())
        variants = [template.variant(dict(zip(self.grid, row, strict=True))) for row in rows]
        require_one_discount(variants)
        return [x.with_seeds(name, self.seeds or [x.specs[0].seed]) for x in variants]

    @property
    def _section(self) -> str:
        return search_resolution.SECTION if self.search else "grid"

    def _listed_values(self) -> dict[str, Sequence[JsonValue]]:
        space = (self.search and self.search.space) or {}
        return {**self.grid, **{path: dimension.extremes for path, dimension in space.items()}}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "search" in self.model_fields_set and not (self.search or self.grid):
            raise conflict("search", "is empty; write `search: {}` for a search with the defaults")
        if self.search and self.grid:
            raise conflict("search", "cannot be set together with grid")
        if (count := self.planned) > MAX_EXPERIMENTS:
            field = "search.trials" if self.search else "grid"
            raise conflict(field, f"with the seeds, makes more than {MAX_EXPERIMENTS} experiments")
        listed = self._listed_values()
        largest = [max(map(json.dumps, values), key=len) for values in listed.values()]
        if count * sum(map(len, [json.dumps(self.base), *largest])) > _MAX_BYTES:
            raise conflict("base", f"{count} copies of the spec exceed {_MAX_BYTES} bytes")
        lists = {f"grid.{path}": values for path, values in self.grid.items()}
        for field, values in (lists | {"seeds": list(self.seeds or [])}).items():
            if len(set(map(key_of, values))) < len(values):
                raise conflict(field, "lists a value twice")
        for path in listed:
            if path in ("seed", "name"):
                advice = "list seeds in `seeds`" if path == "seed" else "the sweep names each run"
                raise conflict(f"{self._section}.{path}", f"cannot be swept; {advice}")
            if not all(path.split(".")):
                raise conflict(self._section, f"{path[:80]!r} should be a path like agent.gamma")
        return self


class SettingSummary(BaseModel):
    values: Values = Field(description="The values of this setting, by their dotted paths.")
    experiments: list[str] = Field(
        description="The ids of this setting's experiments, in the order of the seeds."
    )
    scores: list[float] = Field(
        description="The final score of each experiment that has succeeded, on fresh episodes."
    )
    failed: int = Field(
        description="How many experiments failed. They have no score, so `iqm` may be too high. "
        "In a search, one that ended with no score counts too."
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
    state: State = Field(
        description="`queued` or `running` while any experiment is under way. Then, for a grid, "
        "the first of `suspended`, `cancelled` and `failed` that any has, or else `succeeded`. A "
        "search has succeeded once its finalists are ranked, whatever became of its other trials."
    )
    states: dict[str, int] = Field(
        description="How many experiments are in each state. Pruned ones count as `pruned`."
    )
    planned: int = Field(description="How many experiments the sweep will have in the end.")
    metric: str = Field(
        description="What the scores measure: the experiments' `evaluation.metric`, or the mean "
        "return if they disagree.",
        examples=["return", "success", "info_cost"],
    )
    direction: Direction = Field("max", description="Whether the best score is highest or lowest.")
    best: float | None = Field(
        description="The best setting's `iqm` so far. Until a finalist of a search has a score, "
        "that of the best finished trial."
    )


class Sweep(SweepEntry):
    experiments: list[str] = Field(
        description="The ids of the sweep's experiments, without any that were deleted."
    )
    summary: list[SettingSummary] = Field(
        description="The results of each point of a grid, or each finalist of a search, best first."
    )
    best_spec: dict[str, Any] | None = Field(
        description="The spec of the setting that `best` scores, which can be submitted as it is."
    )
    search: Search | None = Field(description="Null for a grid.")
