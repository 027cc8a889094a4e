"""Auxiliary losses, which help train a Q network's last hidden layer."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size, mlp
from replayforge.api_schema.base import (
    ImportPath,
    Kwargs,
    NonNegative,
    SpecModel,
    conflict,
    derived,
)
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.sections import DataSpec

PREDICTION_UNITS = 64


class AuxiliarySpec(SpecModel):
    """An auxiliary loss: a built-in one by `type`, or your own by `import`."""

    type: Literal["reward", "observation_change"] | None = Field(
        None,
        description="A built-in loss, which predicts the `reward` or the `observation_change` from "
        "the features and the action.",
    )
    path: ImportPath | None = Field(
        None,
        alias="import",
        description="Your own subclass of `replayforge.AuxiliaryLoss`, as `module:Class`.",
    )
    kwargs: Kwargs = Field({}, description="Keyword arguments for the imported class.")
    coefficient: NonNegative = Field(
        1.0, description="The weight of the auxiliary loss and its regulariser."
    )
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,64}$")] = derived(
        "",
        "Names the loss's metrics, `aux_NAME_loss` and `aux_NAME_regularizer`. Default: the "
        "`type`, or the imported class's name.",
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.type) == bool(self.path):
            raise conflict("", "needs either `type` or `import`")
        if self.type and self.kwargs:
            raise conflict("kwargs", "a built-in loss takes no arguments")
        return self

    @property
    def resolved_name(self) -> str:
        default = self.type or str(self.path).partition(":")[2]
        return self.name or default.encode("ascii", "replace").decode().replace("?", "_")[:64]


class AuxiliaryOptions(AgentOptions):
    auxiliary: tuple[AuxiliarySpec, ...] = Field(
        (),
        max_length=8,
        description="Auxiliary losses, added to the TD loss. They do not affect replay priorities.",
    )

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [loss.resolved_name for loss in self.auxiliary]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise conflict(
                    f"auxiliary.{index}.name", f"two losses are named {name}; rename one"
                )
        return self

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        options = super().with_run_defaults(length, data)
        if all(loss.name for loss in self.auxiliary):
            return options
        return options.replace(
            auxiliary=tuple(x.replace(name=x.resolved_name) for x in self.auxiliary)
        )

    def import_paths(self) -> dict[str, str]:
        paths = {f"auxiliary.{i}.import": x.path for i, x in enumerate(self.auxiliary) if x.path}
        return super().import_paths() | paths

    def auxiliary_networks(self, parts: Parts, head_inputs: int) -> Networks:
        inputs = [head_inputs, *self.network.hidden][-1] + parts.actions
        widths = {"reward": 1, "observation_change": parts.flat_observation}
        sizes = [mlp([inputs, PREDICTION_UNITS, widths[x.type]]) for x in self.auxiliary if x.type]
        return {"auxiliary": sum(sizes, Size())} if sizes else {}
