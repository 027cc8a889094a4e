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
    format: str = Field(
        description="The format of the uploaded file.", examples=["npz", "hdf5", "minari"]
    )
    steps: int = Field(description="The number of steps; 0 if the dataset holds only observations.")
    episodes: int
    returns: ReturnSummary | None = Field(description="Null if the dataset has no finite rewards.")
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
        description="Entries that gave no step, by cause. Null for an older upload.",
        examples=[{"no_next_observation": 3, "autoreset": 2, "unfilled": 900}],
    )
    stored_bytes: int


class Dataset(DatasetSummary):
    id: str
    name: str = Field(description="A label; it need not be unique.")
    created_at: datetime
