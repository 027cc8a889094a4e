"""The `search` section of a sweep, and what the service says about a search."""

from enum import StrEnum, auto
from typing import Annotated

from pydantic import BaseModel, Field

from replayforge.api_schema.base import Bounds, SpecModel
from replayforge.api_schema.search_space import Space
from replayforge.api_schema.status import State
from replayforge.api_schema.variants import Values

MAX_EXPERIMENTS = 1000  # of one sweep
PRUNED = "pruned"  # a trial's state. Its experiment is cancelled, with this as the reason.
_MAX_DIMENSIONS = 32


class SearchOptions(SpecModel):
    """Proposes settings from the results so far, in place of a grid."""

    trials: Annotated[int, Bounds(ge=1, le=MAX_EXPERIMENTS)] = Field(
        30, description="How many settings to try. A space with fewer is tried whole."
    )
    prune: bool = Field(
        True, description="Stop a trial at an evaluation if it is behind the finished ones."
    )
    finalists: Annotated[int, Bounds(ge=1, le=MAX_EXPERIMENTS)] = Field(
        3, description="How many of the best trials are trained again on `seeds`, and ranked."
    )
    space: Space | None = Field(
        None,
        min_length=1,
        max_length=_MAX_DIMENSIONS,
        description="The values to search, by their dotted paths in the spec. Default: the "
        "agent's own space, without the settings that `base` gives.",
    )


class Stage(StrEnum):
    """Where a search is. Later versions may add values."""

    TRIALS = auto()
    FINALISTS = auto()
    ENDED = auto()


class Trial(BaseModel):
    number: int = Field(description="Counts from 0.")
    values: Values = Field(
        description="By their dotted paths. Empty for `base` as it stands, which a search with no "
        "`space` tries first."
    )
    experiment: str | None = Field(
        description="Null if it was deleted, or if the values gave no valid spec."
    )
    state: str = Field(
        State.QUEUED,
        description="The experiment's state, or `pruned`.",
        examples=["running", "succeeded", PRUNED],
    )
    score: float | None = Field(
        None, description="The final score if the trial succeeded, and else its best evaluation."
    )
    env_steps: int = 0
    message: str | None = Field(None, description="Why the trial ended without a final score.")


class Search(BaseModel):
    stage: Stage
    message: str = Field(description="How far the search has come, or why it ended.")
    max_trials: int
    prune: bool
    finalists: int
    seeds: list[int] = Field(description="The fresh seeds that the finalists are trained on.")
    space: Space = Field(description="Empty until the probe has picked an agent, if none is named.")
    trials: list[Trial]
