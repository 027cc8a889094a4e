"""The options of an algorithm that another package provides."""

from typing import Annotated

from pydantic import Field

from replayforge.api_schema.agents.auxiliary import AuxiliaryOptions
from replayforge.api_schema.base import Bounds, Kwargs, PositiveCount


class PluginOptions(AuxiliaryOptions):
    """An entry point of the group `replayforge.algorithms`."""

    algorithm = "plugin:Plugin"
    action_kinds = ("discrete", "continuous")  # until the probe has asked the plug-in
    default_batch_size = 64
    default_env_steps_per_update = 2

    # The dot keeps these apart from built-in types, also those of later versions.
    type: str = Field(pattern=r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)+$", max_length=64)
    options: Kwargs = Field({}, description="The plug-in's own, which the probe checks.")
    action_masks: bool = Field(True, description="Pass on the environment's action mask, if any.")
    target_every_updates: PositiveCount = Field(100, description="How often the targets move.")
    tau: Annotated[float, Bounds(gt=0, le=1)] = Field(
        1.0, description="How far they move towards the online networks; 1 is a copy."
    )

    @property
    def has_own_code(self) -> bool:
        return True
