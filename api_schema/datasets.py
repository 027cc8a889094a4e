"""What the service says about a dataset."""

from datetime import datetime

from pydantic import BaseModel, Field


class ArraySummary(BaseModel):
    shape: list[int]
    dtype: str = Field(examples=["float32"])


class ReturnSummary(BaseModel):
    """Undiscounted sums of rewards, over the episodes."""

    mean: float
    std: float
    min: float
    max: float


class DatasetSummary(BaseModel):
    format: str = Field(description="What was uploaded.", examples=["npz", "hdf5", "minari"])
    steps: int = Field(description="0 if it holds observations alone.")
    episodes: int
    returns: ReturnSummary | None = Field(description="Null without finite rewards.")
    arrays: dict[str, ArraySummary] = Field(
        description="The arrays that were kept, under their standard names, with episodes joined."
    )
    unused_arrays: list[str] | None = Field(
        default=None,
        description="The file's other arrays. Null if the upload is older than this field.",
        examples=[["infos/qpos"]],
    )
    skipped_steps: dict[str, int] | None = Field(
        default=None,
        description="Entries that gave no step, by cause. Null as `unused_arrays` is.",
        examples=[{"no_next_observation": 3, "autoreset": 2, "unfilled": 900}],
    )
    stored_bytes: int


class Dataset(DatasetSummary):
    id: str
    name: str = Field(description="A label; it need not be unique.")
    created_at: datetime
