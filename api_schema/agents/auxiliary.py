"""Extra losses that shape a Q network's last hidden layer."""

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
    """A built-in loss by `type`, or your own by `import`."""

    type: Literal["reward", "observation_change"] | None = Field(
        None, description="Predict the `reward`, or the `observation_change`, given the action."
    )
    path: ImportPath | None = Field(
        None, alias="import", description="`module:Class`, a `replayforge.AuxiliaryLoss`."
    )
    kwargs: Kwargs = Field({}, description="Passed to an imported class.")
    coefficient: NonNegative = Field(1.0, description="Multiplies the loss and its regulariser.")
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,64}$")] = derived(
        "", "In its metrics, `aux_NAME_loss` and `aux_NAME_regularizer`. Default: type or class."
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if bool(self.type) == bool(self.path):
            raise conflict("", "needs either `type` or `import`")
        if self.type and self.kwargs:
            raise conflict("kwargs", "a built-in loss takes none")
        return self

    @property
    def resolved_name(self) -> str:
        default = self.type or str(self.path).partition(":")[2]
        return self.name or default.encode("ascii", "replace").decode().replace("?", "_")[:64]


class AuxiliaryOptions(AgentOptions):
    auxiliary: tuple[AuxiliarySpec, ...] = Field(
        (), max_length=8, description="Losses added to the TD loss, but not to priorities."
    )

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [loss.resolved_name for loss in self.auxiliary]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise conflict(f"auxiliary.{index}.name", f"{name} is taken; give it another")
        return self

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        if all(loss.name for loss in self.auxiliary):
            return self
        return self.replace(
            auxiliary=tuple(x.replace(name=x.resolved_name) for x in self.auxiliary)
        )

    def import_paths(self) -> dict[str, str]:
        own = {f"auxiliary.{i}.import": x.path for i, x in enumerate(self.auxiliary) if x.path}
        return super().import_paths() | own

    def auxiliary_networks(self, parts: Parts, head_inputs: int) -> Networks:
        inputs = [head_inputs, *self.network.hidden][-1] + parts.actions
        widths = {"reward": 1, "observation_change": parts.flat_observation}
        sizes = [mlp([inputs, PREDICTION_UNITS, widths[x.type]]) for x in self.auxiliary if x.type]
        return {"auxiliary": sum(sizes, Size())} if sizes else {}
