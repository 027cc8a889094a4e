"""Options that every agent has, and the questions that the rest of the project asks of one."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field

from replayforge.api_schema.agents.sizes import Networks, Parts, with_target
from replayforge.api_schema.base import (
    Bounds,
    Fraction,
    NonNegative,
    Positive,
    SpecModel,
    conflict,
    derived,
)
from replayforge.api_schema.environment import ActionKind, EnvironmentSpec
from replayforge.api_schema.network import NetworkSpec
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.sections import DataSpec

BatchSize = Annotated[int, Bounds(ge=1, le=65536)]
TdLoss = Literal["huber", "squared"]
NStep = Annotated[int, Bounds(ge=1, le=256)]


class Relabelling(NamedTuple):
    """How replay picks each step's goal: half at random, and the rest from its own future."""

    future_share: float  # beyond the next state
    future_steps: int
    gamma: float


class AgentOptions(SpecModel):
    """A subclass's docstring is its summary in `GET /v1/agents`."""

    algorithm: ClassVar[str]  # module:name of what builds it, below workers/algorithms
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    default_batch_size: ClassVar[int]
    default_env_steps_per_update: ClassVar[float]
    default_recurrent_batch_size: ClassVar[int] = 32
    default_network: ClassVar[dict[str, Any]] = {}
    default_replay: ClassVar[dict[str, Any]] = {}
    default_frame_stack: ClassVar[int] = 1
    default_demonstration_share: ClassVar[float] = 0.25
    uses_rewards: ClassVar[bool] = True
    needs_data: ClassVar[tuple[str, ...]] = ()  # one of these fields of `data` must be set

    type: str
    gamma: Fraction = Field(0.99, description="The discount per step.")
    n_step: NStep = Field(1, description="Rewards summed before the target bootstraps.")
    learning_rate: Positive = Field(1e-3, description="The optimizer's step size.")
    batch_size: BatchSize = derived(
        1, "Windows per update, over all replicas. Default: by agent type."
    )
    network: NetworkSpec = Field(default_factory=NetworkSpec, description="The networks' shape.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="One is kept per network.")
    adam_epsilon: Positive = Field(1e-8, description="Added to the denominator of Adam's step.")
    l2: NonNegative = Field(0.0, description="Weight of the kernels' squared sum in the loss.")
    reward_scale: Positive = Field(
        1.0, description="Multiplies rewards for learning. Returns and values stay in reward units."
    )
    reward_clip: Positive | None = derived(
        None,
        "Limits each reward's size for learning. Default: 1 with Atari preprocessing, unless "
        "values are rescaled.",
    )
    max_gradient_norm: Positive | None = Field(
        10.0, description="Clips each network's gradient to this norm. Null turns clipping off."
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """A preset restates an option only to change its default, so it keeps the description."""
        for name, field in cls.model_fields.items():
            inherited = getattr(cls.__bases__[0], "model_fields", {}).get(name)
            if inherited and not field.description:
                field.description = inherited.description

    @property
    def uses_action_masks(self) -> bool:
        return getattr(self, "action_masks", False)  # only agents that can obey one have the option

    @property
    def rescales_values(self) -> bool:
        """If so, it learns from large rewards without clipping them."""
        return False

    @property
    def reads_each_step_once(self) -> bool:
        """Whether its statistics take every step exactly once, from a queue beside replay."""
        return False

    @property
    def relabelling(self) -> Relabelling | None:
        return None

    def check_data(self, data: DataSpec) -> None:
        """Checks that the spec's datasets are of the kinds that it learns from."""
        if data.examples and "examples" not in self.needs_data:
            raise conflict("data.examples", f"{self.type} cannot learn from examples of success")
        if self.needs_data and not any(getattr(data, field) for field in self.needs_data):
            fields = [f"data.{field}" for field in self.needs_data]
            raise conflict(fields[0], f"{self.type} needs a dataset in {' or '.join(fields)}")

    def check_run_length(self, length: RunLength) -> None:
        """Raises a `conflict` if the run is too short for the agent's options."""

    def check_environment(self, environment: EnvironmentSpec) -> None:
        """Raises `ValueError` if the agent's options do not fit the environment."""

    def import_paths(self) -> dict[str, str]:
        """The user's code that it names, by the field below `agent` that names it."""
        return {f"network.{field}": path for field, path in self.network.import_paths().items()}

    @property
    def has_own_code(self) -> bool:
        """If so, the probe loads TensorFlow and tries the networks."""
        return bool(self.import_paths())

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        """Fills in the defaults that follow from the agent's other options, or from the run."""
        return self

    def with_environment_defaults(self, environment: EnvironmentSpec) -> Self:
        """Fills in the defaults that follow from the spaces and rewards that the probe saw."""
        return self

    def networks(self, parts: Parts) -> Networks:
        """The size of each network that its algorithm builds, after `fit`. A plug-in is taken to
        have a torso and one head, until the probe has measured it."""
        torso = parts.torso()
        return with_target("torso", torso) | {"head": parts.head(torso.outputs, parts.actions)}
