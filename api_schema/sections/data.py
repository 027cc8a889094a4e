"""The `data` section."""

from typing import Annotated

from pydantic import Field

from replayforge.api_schema.base import ID_PATTERN, Bounds, SpecModel, matching

DatasetId = Annotated[str, matching(ID_PATTERN, "the id of an uploaded dataset")]


class DataSpec(SpecModel):
    """Uploaded datasets to learn from, each given by its id or name."""

    offline: DatasetId | None = Field(
        None,
        description="A dataset for offline RL, used in place of the replay buffer. The run has no "
        "actors, and counts its progress in updates.",
    )
    demonstrations: DatasetId | None = Field(
        None, description="A dataset that fills a share of every batch, and is never evicted."
    )
    demonstration_share: Annotated[float, Bounds(gt=0, lt=1)] | None = Field(
        None,
        description="The share of each batch that comes from `demonstrations`. Default: 0.25; 0.5 "
        "for sqil.",
    )
    examples: DatasetId | None = Field(
        None, description="A dataset of observations that count as success, for rce and sqil."
    )

    def ids(self) -> dict[str, str]:
        """The id of each dataset that is set, by its dotted field."""
        named = self.model_dump(include={"offline", "demonstrations", "examples"})
        return {f"data.{field}": id_ for field, id_ in named.items() if id_}
