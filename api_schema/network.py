"""The shape of an agent's networks."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge._api_schema.base import Bounds, SpecModel, derived

Width = Annotated[int, Bounds(ge=1, le=8192)]


class RecurrentSpec(SpecModel):
    """A memory between the encoder and the head. It also sees the previous action."""

    cell: Literal["lstm", "gru"] = Field("lstm", description="The kind of recurrent cell.")
    units: Width = Field(64, description="The width of the cell.")
    sees_reward: bool = Field(
        False,
        description="Feed the previous reward to the cell. The policy's callers must then pass it.",
    )


class NetworkSpec(SpecModel):
    """Encoder, optional recurrent core, and head."""

    hidden: list[Width] = Field(
        [256, 256], max_length=16, description="Widths of the head's hidden layers."
    )
    image_encoder: Literal["dqn", "drq"] = derived(
        "dqn",
        "`dqn`: its three convolutions, or one below 36 pixels. `drq`, that agent's default: four, "
        "then 50 normalised features.",
    )
    recurrent: RecurrentSpec | None = Field(None, description="Null for a feed-forward network.")
    normalize_observations: bool = Field(
        False,
        description="Standardise vector observations by running statistics, inside the policy.",
    )

    @property
    def core_state_size(self) -> int:
        if self.recurrent is None:
            return 0
        return self.recurrent.units * (2 if self.recurrent.cell == "lstm" else 1)
