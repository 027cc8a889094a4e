"""Options that every agent has, and the questions that the rest of the project asks of one."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from replayforge._api_schema.base import (
    Bounds,
    Fraction,
    NonNegative,
    Positive,
    SpecModel,
    derived,
)
from replayforge._api_schema.environment import ActionKind, Environment
from replayforge._api_schema.network import NetworkSpec

BatchSize = Annotated[int, Bounds(ge=1, le=65536)]
NStep = Annotated[int, Bounds(ge=1, le=256)]
RECURRENT_BATCH_SIZE = 32


class AgentOptions(SpecModel):
    """A subclass's docstring is its summary in `GET /v1/agents`."""

    algorithm: ClassVar[str]  # module:class, below workers/algorithms
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    default_batch_size: ClassVar[int]
    default_env_steps_per_update: ClassVar[float]
    default_priority_exponent: ClassVar[float] = 0.0

    type: str
    gamma: Fraction = Field(0.99, description="The discount per step.")
    n_step: NStep = Field(1, description="Rewards summed before the target bootstraps.")
    learning_rate: Positive = Field(1e-3, description="The optimizer's step size.")
    batch_size: BatchSize = derived(
        1, "Windows per update, over all replicas. Default: by agent type; 32 if recurrent."
    )
    network: NetworkSpec = Field(default_factory=NetworkSpec, description="The networks' shape.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="One is kept per network.")
    adam_epsilon: Positive = Field(1e-8, description="Added to the denominator of Adam's step.")
    l2: NonNegative = Field(0.0, description="Weight of the kernels' squared sum in the loss.")
    reward_scale: Positive = Field(
        1.0, description="Multiplies rewards for learning. Returns and values stay in reward units."
    )
    max_gradient_norm: Positive | None = Field(
        10.0, description="Clips each network's gradient to this norm. Null turns clipping off."
    )

    @property
    def uses_action_masks(self) -> bool:
        return False

    def resolve(self, horizon_env_steps: int) -> None:
        """Fills the defaults that follow from the spec. Doing it twice changes nothing."""

    def fit(self, environment: Environment) -> None:
        """Fills the defaults that follow from the environment; `ValueError` if it cannot."""

    def fill_batch_size(self, devices: int) -> None:
        wanted = RECURRENT_BATCH_SIZE if self.network.recurrent else self.default_batch_size
        self.fill(batch_size=-(-wanted // devices) * devices)
