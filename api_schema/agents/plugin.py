"""The options of an algorithm that another package provides."""

from typing import Self, get_args

from pydantic import Field, model_validator

from replayforge.api_schema.actions import ActionKind
from replayforge.api_schema.agents.auxiliary import AuxiliaryOptions
from replayforge.api_schema.base import Kwargs, PositiveCount, PositiveFraction
from replayforge.api_schema.search_space import Space, log_range


class PluginOptions(AuxiliaryOptions):
    """An algorithm that a package registers in the entry-point group `replayforge.algorithms`."""

    algorithm = "plugin:load"
    action_kinds = get_args(ActionKind)  # the probe checks which the plug-in supports
    default_batch_size = 64
    default_env_steps_per_update = 2

    # A plug-in's type has a dot, so it cannot clash with a present or future built-in type.
    type: str = Field(pattern=r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)+$", max_length=64)
    options: Kwargs = Field(
        {},
        description="The plug-in's own options. The probe validates them against its `Options` "
        "model.",
    )
    action_masks: bool = Field(
        True, description="Give the plug-in the environment's action mask, if there is one."
    )
    target_every_updates: PositiveCount = Field(
        100, description="Updates between updates of the target networks."
    )
    tau: PositiveFraction = Field(
        1.0,
        description="How far each target update moves the target networks towards the online "
        "networks; 1 copies them.",
    )

    @model_validator(mode="after")
    def _refuse_layer_options(self) -> Self:
        layers = ("body", "activation", "normalization", "unit_weights")
        self.network.require_defaults(
            layers, "on a plug-in, which makes its own layers", "network."
        )
        return self

    @property
    def has_user_code(self) -> bool:
        return True

    def search_space(self) -> Space:
        """Its `options` are unknown here, since only workers load a plug-in."""
        return super().search_space() | {"agent.target_every_updates": log_range(10, 500)}
