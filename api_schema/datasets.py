"""How an upload names a table's columns, and what the service says about a dataset."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from replayforge.api_schema.tokens import ADMIN, Owner

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]


class TableOptions(BaseModel):
    """A table's columns by role, and how to read its cells. The upload route describes each."""

    observation: list[str]
    action: list[str]
    reward: str
    episode: str | None = None
    time: str | None = None
    terminated: str | None = None
    labels: list[str] = []
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    max_gap: float | None = None


class ArraySummary(BaseModel):
    shape: list[int]
    dtype: str = Field(examples=["float32"])


class ReturnSummary(BaseModel):
    """Undiscounted sums of rewards, over the episodes."""

    mean: float
    std: float
    min: float
    max: float


class ColumnSummary(BaseModel):
    """A column of a table. A label is stored as its index in `labels`."""

    name: str = Field(description="As the upload named it.")
    low: float
    high: float
    is_whole: bool = Field(description="Whether every value is a whole number.")
    labels: list[str] | None = Field(None, description="Null for a column of numbers.")
    is_order_given: bool = Field(
        False, description="Whether the upload listed the labels. If not, they are sorted."
    )


class TableSummary(BaseModel):
    rows: int
    observation: list[ColumnSummary] = Field(description="The columns of `observations`, in order.")
    action: list[ColumnSummary] = Field(description="The columns of `actions`, in order.")
    reward: ColumnSummary
    episode: str | None
    time: str | None
    terminated: str | None
    time_step: float | None = Field(
        description="The median time between steps, in seconds if `time` holds dates."
    )
    gaps: int = Field(description="How many gaps in `time` ended an episode.")


class AtariSummary(BaseModel):
    frame_skip: int | list[int] | None = Field(
        description="Frames per step, or the range from which it was drawn. Null if unknown."
    )
    is_shrunk: bool = Field(description="Whether frames are stored as 84 x 84 grey, and not raw.")


class DatasetSummary(BaseModel):
    format: str = Field(
        description="The format of the uploaded file. `csv` includes TSV.",
        examples=["csv", "parquet", "npz", "hdf5", "minari"],
    )
    steps: int = Field(description="The number of steps; 0 if the dataset holds only observations.")
    episodes: int
    returns: ReturnSummary | None = Field(description="Null if the dataset has no finite rewards.")
    arrays: dict[str, ArraySummary] = Field(
        description="The arrays that were kept, under their standard names, with episodes joined."
    )
    unused_arrays: list[str] | None = Field(
        default=None,
        description="The file's other arrays or columns. Null for an older upload.",
        examples=[["infos/qpos"]],
    )
    skipped_steps: dict[str, int] | None = Field(
        default=None,
        description="Entries that gave no step, by cause. Null for an older upload.",
        examples=[{"no_next_observation": 3, "autoreset": 2, "unfilled": 900}],
    )
    table: TableSummary | None = Field(default=None, description="Set for an uploaded table.")
    atari: AtariSummary | None = Field(
        default=None, description="Set for a Minari dataset of an Atari game's raw frames."
    )
    stored_bytes: int


class Dataset(DatasetSummary):
    id: str
    name: str = Field(description="A label; it need not be unique.")
    owner: Owner = ADMIN
    created_at: datetime
