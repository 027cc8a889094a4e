"""The change that an experiment can take while it runs."""

from typing import Annotated

from pydantic import ConfigDict, Field

from replayforge.api_schema.base import Bounds, SpecModel
from replayforge.api_schema.sections.resources import MAX_ACTORS


class Scaling(SpecModel):
    """A new number of actors for a running experiment."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"actors": 16}]})

    actors: Annotated[int, Bounds(ge=1, le=MAX_ACTORS)] = Field(
        description="The new `actors.count`."
    )
