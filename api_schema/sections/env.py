"""The `env` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.base import (
    MODULE_PATTERN,
    Bounds,
    ImportPath,
    Kwargs,
    PositiveCount,
    SpecModel,
    conflict,
    derived,
    matching,
)

EnvId = Annotated[
    str,
    Field(max_length=256),
    matching(
        rf"({MODULE_PATTERN}:)?([\w-]+/)?[\w.-]+",
        "an id like CartPole-v1 or my_package.envs:Warehouse-v0",
    ),
]


class WrapperSpec(SpecModel):
    """A Gymnasium wrapper, or a function that takes an environment and returns one."""

    path: ImportPath = Field(
        alias="import", description="The wrapper, as `module:name`. The module must be allowed."
    )
    kwargs: Kwargs = Field({}, description="Keyword arguments for the wrapper.")


class EnvSpec(SpecModel):
    """The Gymnasium environment to train on, given by `import` or by `id`."""

    path: ImportPath | None = Field(
        None,
        alias="import",
        description="The environment's class, or a function that returns the environment, as "
        "`module:name`. It needs no registration.",
        examples=["warehouse:Warehouse"],
    )
    id: EnvId | None = Field(
        None,
        description="A registered Gymnasium id, or `module:id` to first import the module that "
        "registers it.",
        examples=["CartPole-v1", "my_package.envs:Warehouse-v0"],
    )
    kwargs: Kwargs = Field({}, description="Keyword arguments for the environment.")
    max_episode_steps: PositiveCount | None = Field(
        None,
        description="Truncates an episode after this many of the environment's own steps. Null "
        "keeps the limit that the environment has, if any.",
    )
    action_repeat: Annotated[int, Bounds(ge=1, le=1000)] = Field(
        1,
        description="Holds each action for this many of the environment's own steps, and sums "
        "their rewards. Everywhere but in `env.max_episode_steps`, a step is then one decision.",
    )
    ignore_observations: tuple[Annotated[str, Field(min_length=1, max_length=256)], ...] = Field(
        (),
        max_length=256,
        description="Keys of the observation that the policy does not read, such as text. Join "
        "nested keys with dots.",
        examples=[["mission", "sensors.serial_number"]],
    )
    wrappers: tuple[WrapperSpec, ...] = Field(
        (), max_length=32, description="Wrappers to put around the environment, innermost first."
    )
    preprocessing: Literal["atari"] | None = Field(
        None,
        description="`atari` applies the standard Atari preprocessing before `wrappers`: up to 30 "
        "no-ops at reset, a frame skip of 4, and 84 x 84 grey images. It also changes the defaults "
        "of `env.frame_stack` and `agent.reward_clip`.",
    )
    end_on_life_loss: bool = Field(
        False,
        description="In training, terminate an episode when `info['lives']` falls, and continue "
        "the same game in the next episode. Reported returns and evaluation use whole games.",
    )
    frame_stack: Annotated[int, Bounds(ge=1, le=64)] = derived(
        1,
        "How many of the latest observations the policy sees. Default: 1; 3 for drq; 4 for Atari.",
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.id and self.path:
            raise conflict("import", "cannot be set together with id")
        if not self.source:
            raise conflict("id", "is required, unless env.import names a class or a function")
        if self.max_episode_steps and "max_episode_steps" in self.kwargs:
            raise conflict("max_episode_steps", "is also in env.kwargs; keep one of the two")
        return self

    @property
    def source(self) -> str:
        """The environment as the spec names it: its `import` or its `id`."""
        return self.path or self.id or ""

    @property
    def source_field(self) -> str:
        return "env.import" if self.path else "env.id"
