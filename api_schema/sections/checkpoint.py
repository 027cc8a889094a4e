"""The `checkpoint` and `initial_weights` sections."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge.api_schema.base import ID_PATTERN, Bounds, Count, Positive, SpecModel, matching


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
    updates: Count | None = Field(
        None, description="The source's update count at that checkpoint. Filled in as it is copied."
    )
    sha256: Annotated[str, matching("[0-9a-f]{64}", "64 hexadecimal digits")] | None = Field(
        None,
        description="The digest of that checkpoint's `variables.safetensors`. Filled in as it is "
        "copied. If this or `updates` is given, no other checkpoint is accepted.",
    )

    @property
    def is_pinned(self) -> bool:
        return self.sha256 is not None

    @property
    def label(self) -> str:
        return f"initial_weights: the {self.checkpoint} checkpoint of {self.experiment}"
