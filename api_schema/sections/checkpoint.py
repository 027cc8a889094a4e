"""The `checkpoint` and `initial_weights` sections."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge.api_schema.base import ID_PATTERN, Bounds, Positive, SpecModel, matching


class CheckpointSpec(SpecModel):
    """Periodic saving of the learner's state and replay. Ending or suspending a run saves too."""

    every_seconds: Positive = Field(60.0, description="Seconds of training between checkpoints.")
    keep: Annotated[int, Bounds(ge=1, le=100)] = Field(
        2, description="How many of the latest checkpoints are kept, besides the best one."
    )


class InitialWeightsSpec(SpecModel):
    """Copies the networks that both agents have. Optimizers, counters and replay start afresh."""

    experiment: Annotated[str, matching(ID_PATTERN, "the id of an experiment")] = Field(
        description="The id or name of the experiment whose weights are copied."
    )
    checkpoint: Literal["best", "latest"] = Field(
        "best", description="Which checkpoint of that experiment is copied: `best` or `latest`."
    )
