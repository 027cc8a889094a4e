"""The shape of an agent's networks."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.base import Bounds, ImportPath, Kwargs, SpecModel, conflict, derived

Width = Annotated[int, Bounds(ge=1, le=8192)]


class EncoderSpec(SpecModel):
    """Your own Keras layer, from an observation to features."""

    path: ImportPath = Field(alias="import", description="`module:name` of what makes the layer.")
    kwargs: Kwargs = Field({}, description="Passed to it.")


class RecurrentSpec(SpecModel):
    """A memory between the encoder and the head. It also sees the previous action."""

    cell: Literal["lstm", "gru"] | None = derived(None, "Default: `lstm`, unless one is imported.")
    path: ImportPath | None = Field(
        None, alias="import", description="`module:name` of your own Keras RNN cell."
    )
    kwargs: Kwargs = Field({}, description="Passed to an imported cell, after `units`.")
    state_size: Annotated[int, Bounds(ge=1, le=2**20)] | None = Field(
        None, description="How many numbers an imported cell carries. The probe fills it in."
    )
    units: Width = Field(64, description="The width of the cell.")
    sees_reward: bool = Field(
        False,
        description="Feed the previous reward to the cell. The policy's callers must then pass it.",
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if not self.path:
            self.require_defaults(("kwargs", "state_size"), "without `import`")
        elif self.cell:
            raise conflict("cell", "cannot be set together with `import`")
        return self


class NetworkSpec(SpecModel):
    """Encoder, optional recurrent core, and head."""

    hidden: tuple[Width, ...] = Field(
        (256, 256), max_length=16, description="Widths of the head's hidden layers."
    )
    encoder: EncoderSpec | None = Field(None, description="Null for the built-in one.")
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
        built_in = self.recurrent.units * (2 if self.recurrent.cell == "lstm" else 1)
        return self.recurrent.state_size or built_in

    def import_paths(self) -> dict[str, str]:
        parts = {"encoder": self.encoder, "recurrent": self.recurrent}
        return {f"{name}.import": part.path for name, part in parts.items() if part and part.path}
