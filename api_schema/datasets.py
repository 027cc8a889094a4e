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
    format: str = Field(description="What was uploaded.", examples=["npz", "minari"])
    steps: int = Field(description="0 if it holds observations alone.")
    episodes: int
    returns: ReturnSummary | None = Field(description="Null without finite rewards.")
    arrays: dict[str, ArraySummary] = Field(
        description="The arrays that were kept, as uploaded. Minari's episodes are joined."
    )
    stored_bytes: int


class Dataset(DatasetSummary):
    id: str
    name: str = Field(description="A label; it need not be unique.")
    created_at: datetime
