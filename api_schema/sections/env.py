"""The `env` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.base import (
    MODULE_PATTERN,
    Bounds,
    ImportPath,
    Kwargs,
    Positive,
    PositiveCount,
    SpecModel,
    conflict,
    derived,
    matching,
)
from replayforge.api_schema.sections.spaces import SpaceSpec

EnvId = Annotated[
    str,
    Field(max_length=256),
    matching(
        rf"({MODULE_PATTERN}:)?([\w-]+/)?[\w.-]+",
        "an id like CartPole-v1 or my_package.envs:Warehouse-v0",
    ),
]
_PYTHON_ONLY = ("kwargs", "action_repeat", "wrappers", "preprocessing", "end_on_life_loss")
_SPACES = ("observation_space", "action_space")


class WrapperSpec(SpecModel):
    """A Gymnasium wrapper, or a function that takes an environment and returns one."""

    path: ImportPath = Field(
        alias="import", description="The wrapper, as `module:name`. The module must be allowed."
    )
    kwargs: Kwargs = Field({}, description="Keyword arguments for the wrapper.")


class EnvSpec(SpecModel):
    """A Gymnasium environment, given by `import` or by `id`; or the spaces of one elsewhere."""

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
    external: bool = Field(
        False, description="Steps arrive over HTTP, from a simulator or a plant of your own."
    )
    observation_space: SpaceSpec | None = Field(
        None,
        description="Declares the observations, where there is no Python environment. An offline "
        "run takes its default from the dataset.",
        examples=[{"type": "box", "shape": [4]}],
    )
    action_space: SpaceSpec | None = Field(
        None,
        description="Declares the actions, as `observation_space` does the observations.",
        examples=[{"type": "discrete", "n": 3}, {"type": "box", "low": [0, 0], "high": [1, 5]}],
    )
    max_open_episodes: Annotated[int, Bounds(ge=1, le=100_000)] = Field(
        4096,
        description="With `external`, the most episodes that each actor, and the evaluator, has "
        "open at once.",
    )
    silence_seconds: Positive = Field(
        7200.0,
        description="With `external`, an episode that sends no step for this long is truncated.",
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.id and self.path:
            raise conflict("import", "cannot be set together with id")
        if self.source:
            self.require_defaults(
                ["external", *_SPACES], f"beside {self.source_field}; keep one of the two"
            )
        if self.max_episode_steps and "max_episode_steps" in self.kwargs:
            raise conflict("max_episode_steps", "is also in env.kwargs; keep one of the two")
        if not self.external:
            self.require_defaults(["max_open_episodes", "silence_seconds"], "without env.external")
        return self

    def check_declared(self) -> None:
        """Raises a `conflict` if the settings do not suit a run with no Python environment."""
        self.require_defaults(_PYTHON_ONLY, "without a Python environment", "env.")
        for name in _SPACES:
            if (space := getattr(self, name)) is None and self.external:
                raise conflict(f"env.{name}", "is required with env.external")
            for path, leaf in space.leaves() if space else ():
                where = ".spaces.".join([f"env.{name}", *path])
                if leaf.names and (path or name == "action_space"):
                    raise conflict(f"{where}.names", "is only for an observation that is one box")
                if name == "action_space" and leaf.type == "box" and None in (leaf.low, leaf.high):
                    raise conflict(where, "needs low and high: the range that the agent may use")

    @property
    def source(self) -> str:
        """The Python environment's `import` or `id`. Empty if the run has none."""
        return self.path or self.id or ""

    @property
    def label(self) -> str:
        """What messages call the environment."""
        return self.source or ("an outside simulator" if self.external else "the dataset")

    @property
    def source_field(self) -> str:
        return "env.import" if self.path else "env.id"
