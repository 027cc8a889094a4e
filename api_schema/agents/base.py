"""The options that every agent has, and the hooks that an agent type may override."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from replayforge.api_schema.actions import ActionKind
from replayforge.api_schema.agents.sizes import Networks, Parts, with_target
from replayforge.api_schema.base import (
    Bounds,
    Count,
    Fraction,
    NonNegative,
    Positive,
    PositiveCount,
    SpecModel,
    conflict,
    derived,
)
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.network import NetworkSpec
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.search_space import Space, around, log_range, one_of
from replayforge.api_schema.sections import DataSpec

BatchSize = Annotated[int, Bounds(ge=1, le=65536)]
TdLoss = Literal["huber", "squared"]
NStep = Annotated[int, Bounds(ge=1, le=256)]

_LEARNING_RATE_FALL = 50  # the rate never reaches 0, or a resumed run would learn nothing


def _auto_or_number(given: object, validate: ValidatorFunctionWrapHandler) -> object:
    """One error in place of one for each member of the union."""
    try:
        return validate(given)
    except ValidationError:
        raise ValueError("should be auto, or a number above 0 and at most 1e12") from None


RewardScale = Annotated[Literal["auto"] | Positive, WrapValidator(_auto_or_number)]


class Relabelling(NamedTuple):
    """How replay relabels goals: half at random, and half from later in the same episode."""

    future_share: float  # of steps whose goal lies beyond their next state
    future_steps: int
    gamma: float


class AgentOptions(SpecModel):
    """The base of every agent type. A subclass's docstring is its summary in `GET /v1/agents`."""

    algorithm: ClassVar[str]  # module:name of what builds it, below workers/algorithms
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    default_batch_size: ClassVar[int]
    default_env_steps_per_update: ClassVar[float]
    default_recurrent_batch_size: ClassVar[int] = 32
    default_network: ClassVar[dict[str, Any]] = {}
    default_replay: ClassVar[dict[str, Any]] = {}
    default_actor_priorities: ClassVar[bool] = False  # where the rest of the spec allows them
    default_frame_stack: ClassVar[int] = 1
    default_demonstration_share: ClassVar[float] = 0.25
    default_dense_l2: ClassVar[float] = 0.0
    uses_rewards: ClassVar[bool] = True
    needs_data: ClassVar[tuple[str, ...]] = ()  # one of these fields of `data` must be set
    online_successor: ClassVar[str | None] = None  # the type that goes on where that data is gone

    type: str
    gamma: Fraction = Field(0.99, description="The discount factor.")
    n_step: NStep = Field(
        1,
        description="The number of steps in the n-step return, after which the target bootstraps.",
    )
    learning_rate: Positive = Field(1e-3, description="The optimizer's learning rate.")
    final_learning_rate: NonNegative | None = derived(
        None,
        "The learning rate moves to this value, which steadies the last policy. Every "
        "network's rate changes in proportion. Null keeps the rates constant. Default: a fiftieth "
        "of `learning_rate`; null if you set that and no schedule, or if `stop` fixes no number of "
        "updates.",
    )
    learning_rate_over_updates: PositiveCount | None = derived(
        None, "Updates from `learning_rate` to `final_learning_rate`. Default: the whole run."
    )
    learning_rate_curve: Literal["linear", "cosine"] = Field(
        "linear", description="The way to `final_learning_rate`: `linear`, or half a `cosine`."
    )
    learning_rate_warmup_updates: Count = Field(
        0, description="Over this many first updates, every learning rate rises from 0."
    )
    batch_size: BatchSize = derived(
        1,
        "Transitions per update, or sequences if `replay.sequence_length` is above 1, summed over "
        "all learner replicas. Default: by agent type.",
    )
    network: NetworkSpec = Field(
        default_factory=NetworkSpec, description="The network architecture."
    )
    optimizer: Literal["adam", "sgd"] = Field(
        "adam", description="The optimizer, `adam` or `sgd`. Each network has its own."
    )
    adam_epsilon: Positive = Field(
        1e-8, description="Adam's epsilon, which is added to the denominator of its step."
    )
    l2: NonNegative | None = Field(
        None,
        description="The weight of L2 regularisation: the sum of the squared kernel weights, added "
        "to the loss. Default: 0; 0.0001 for sac and 0.001 for coupled_dqn if rewards are dense, "
        "observations are vectors, and both are scaled automatically.",
    )
    weight_decay: NonNegative = Field(
        0.0,
        description="Decoupled weight decay, as in AdamW: each step also shrinks the kernel "
        "weights by this times the learning rate.",
    )
    reward_scale: RewardScale = Field(
        "auto",
        description="Multiplies rewards in training. `auto` follows the size of rewards and "
        "returns, so that their unit does not matter. Temperatures, priors and thresholds apply to "
        "the scaled rewards. Reported returns and values stay unscaled.",
    )
    reward_clip: Positive | None = derived(
        None,
        "Clips each reward to plus or minus this value in training. Default: 1 with Atari "
        "preprocessing, unless `value_rescaling` is on; otherwise no clipping.",
    )
    max_gradient_norm: Positive | None = Field(
        10.0, description="Clips each network's gradient to this norm. Null turns clipping off."
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """A field that a subclass restates without a description inherits the description."""
        for name, field in cls.model_fields.items():
            inherited = getattr(cls.__bases__[0], "model_fields", {}).get(name)
            if inherited and not field.description:
                field.description = inherited.description

    @property
    def uses_action_masks(self) -> bool:
        return getattr(self, "action_masks", False)  # continuous-action agents lack the option

    @property
    def measures_rewards(self) -> bool:
        return self.uses_rewards and self.reward_scale == "auto"

    @property
    def rescales_values(self) -> bool:
        """Whether the agent squashes values, and so needs no reward clipping on Atari."""
        return False

    @property
    def has_q_learning_error(self) -> bool:
        """Whether a priority is the n-step error of Q-learning, which an actor's values give."""
        return False

    @property
    def reads_each_step_once(self) -> bool:
        """Whether the agent also reads every step exactly once, from a queue beside replay."""
        return False

    @property
    def augmented_copies(self) -> int:
        """How many versions of each image one update makes."""
        return 1

    @property
    def relabelling(self) -> Relabelling | None:
        return None

    def check_network(self) -> None:
        """Raises a `conflict` if the network's options, with their defaults, do not fit."""
        network = self.network
        network.check_widths(network.hidden, "agent.network.hidden")
        if network.body == "spherical" and network.normalization != "none":
            raise conflict(
                "agent.network.normalization", "must be none: a spherical body normalises by itself"
            )

    def check_data(self, data: DataSpec) -> None:
        """Raises a `conflict` unless the spec has the kinds of dataset that the agent needs."""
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
        """The `module:name` of each piece of user code, by its dotted field below `agent`."""
        return {f"network.{field}": path for field, path in self.network.import_paths().items()}

    @property
    def has_user_code(self) -> bool:
        """Whether the networks include user code, which the probe must load TensorFlow to try."""
        return bool(self.import_paths())

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        """Fills in the defaults that follow from the agent's other options, or from the run."""
        options = self
        has_schedule = self.learning_rate_over_updates or self.learning_rate_curve != "linear"
        if has_schedule or "learning_rate" not in self.model_fields_set:
            options = self.with_defaults(final_learning_rate=self.steadying_rate(length))
        if options.final_learning_rate is None or options.learning_rate_over_updates:
            return options
        if length.updates is None:
            raise conflict(
                "agent.learning_rate_over_updates",
                "is needed with final_learning_rate, since stop does not fix the number of updates",
            )
        return options.replace(learning_rate_over_updates=max(1, length.updates))

    def steadying_rate(self, length: RunLength) -> float | None:
        """A final learning rate that makes the last policy about as good as the best."""
        if length.updates is None and not self.learning_rate_over_updates:
            return None
        return float(f"{self.learning_rate / _LEARNING_RATE_FALL:.3g}")

    def with_environment_defaults(self, environment: EnvironmentSpec) -> Self:
        """Fills in the defaults that follow from the spaces and rewards that the probe saw."""
        if self.l2 is not None:
            return self
        # While sparse rewards give no gradient, the penalty would shrink every weight to 0. And it
        # suits inputs of unit variance: categories and pixels need larger weights.
        is_dense = self.measures_rewards and environment.rewards.are_dense
        are_vectors = all(leaf.kind == "vector" for leaf in environment.observations)
        suits = is_dense and are_vectors and self.network.normalize_observations
        return self.replace(l2=self.default_dense_l2 if suits else 0.0)

    def networks(self, parts: Parts) -> Networks:
        """The size of each network that the algorithm builds, by its name in a checkpoint."""
        # A torso and one head stand in for a plug-in, until the probe has measured it.
        torso = parts.torso()
        return with_target("torso", torso) | {"head": parts.head(torso.outputs, parts.actions)}

    def search_space(self) -> Space:
        """What a search with no `space` tries. It drops what the spec sets or cannot take."""
        return {
            "agent.learning_rate": around(self.learning_rate, 5),
            "agent.gamma": one_of(*sorted([0.9, 0.95, 0.99, 0.995, self.gamma])),
            "agent.n_step": log_range(1, max(8, min(2 * self.n_step, 32))),
        }

    def exploration_space(self) -> Space:
        """What such a search also tries, if the run has actors."""
        return {}
