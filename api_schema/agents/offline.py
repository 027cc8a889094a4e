"""Agents for offline RL and imitation."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from replayforge.api_schema.actions import ActionSpace
from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.continuous import Samples
from replayforge.api_schema.agents.sac import SoftOptions
from replayforge.api_schema.agents.sizes import SCALAR, Networks, Parts, Size
from replayforge.api_schema.base import Bounds, Count, Fraction, Positive, Real
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.search_space import Space, log_range

CONSERVATISM_RANGE = (1e-6, 1e6)
Conservatism = Annotated[float, Bounds(ge=CONSERVATISM_RANGE[0], le=CONSERVATISM_RANGE[1])]


class CqlOptions(SoftOptions):
    """Conservative Q-learning: SAC that lowers the values of actions that the dataset lacks."""

    algorithm = "cql:ConservativeQLearning"

    type: Literal["cql"]
    policy_learning_rate: Positive | None = Field(
        3e-4, description="The policy's learning rate. Null uses `learning_rate`."
    )
    entropy_in_target: bool = False
    conservatism: Conservatism = Field(
        5.0,
        description="The weight (CQL's alpha) of the conservative gap, which is the soft maximum "
        "of Q over all actions, less the Q of the dataset's action.",
    )
    gap_budget: Real | None = Field(
        None,
        description="The Lagrange threshold. If set, `conservatism` is learned, and grows while "
        "the conservative gap is above this value.",
    )
    conservatism_learning_rate: Positive = Field(
        3e-4, description="The learning rate of log `conservatism`, when `gap_budget` is set."
    )
    action_samples: Samples = Field(
        10,
        description="The number of policy actions, and of uniform actions, sampled per state to "
        "estimate the conservative gap.",
    )
    inverse_temperature: Positive = Field(
        1.0,
        description="The inverse temperature of the conservative gap's soft maximum. Higher is "
        "closer to a hard maximum.",
    )
    cloning_updates: Count = Field(
        0,
        description="The number of initial updates in which the policy learns by behavioral "
        "cloning.",
    )

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.gap_budget is None:
            self.require_defaults(["conservatism_learning_rate"], "without gap_budget")
        return self

    def networks(self, parts: Parts) -> Networks:
        learned = {} if self.gap_budget is None else {"conservatism": SCALAR}
        return super().networks(parts) | learned

    def critics(self, parts: Parts, features: int) -> Size:
        drawn = 2 * self.action_samples
        widest = drawn * max([parts.actions, *self.network.hidden])
        return super().critics(parts, features).repeated(1 + drawn) + Size(widest=widest)

    def search_space(self) -> Space:
        return super().search_space() | {"agent.conservatism": log_range(0.5, 20.0)}


class BcOptions(AgentOptions):
    """Behavioral cloning: copies a dataset's actions, of any kind, without rewards."""

    algorithm = "bc:BehavioralCloning"
    action_kinds = ("discrete", "continuous", "multi_discrete", "mixed")
    default_batch_size = 256
    default_env_steps_per_update = 1
    uses_rewards = False
    needs_data = ("offline",)
    online_successor = "iql"  # it keeps to the policy while its new critics learn

    type: Literal["bc"]
    gamma: Fraction = 0.0
    loss: Literal["likelihood", "squared"] | None = Field(
        None,
        description="The loss on amounts: the `likelihood` of the dataset's, or the `squared` "
        "error from them. Choices always use the likelihood. Default: `squared` if there are "
        "amounts.",
    )
    action_masks: bool = Field(
        True, description="Choose only legal actions, if the environment gives an action mask."
    )

    def check_environment(self, environment: EnvironmentSpec) -> None:
        if not environment.actions.amounts and self.loss == "squared":
            raise ValueError("agent.loss cannot be squared with discrete actions; use likelihood")

    def with_environment_defaults(self, environment: EnvironmentSpec) -> Self:
        default = "squared" if environment.actions.amounts else "likelihood"
        return super().with_environment_defaults(environment).replace(loss=self.loss or default)

    def networks(self, parts: Parts) -> Networks:
        torso = parts.torso()
        head = parts.head(torso.outputs, self.policy_outputs(parts.environment.actions))
        return {"policy": torso + head.in_policy()}

    def policy_outputs(self, actions: ActionSpace) -> int:
        """One for each option and each amount, and a second for an amount's likelihood."""
        return actions.size + (self.loss == "likelihood") * actions.amounts

    def search_space(self) -> Space:
        return super().search_space() | {"agent.weight_decay": log_range(1e-3, 0.3)}
