"""Neural LinUCB."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.agents.sizes import Networks, Parts, Size
from replayforge.api_schema.base import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    PositiveFraction,
    conflict,
    derived,
)
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.search_space import Space, log_range
from replayforge.api_schema.sections import DataSpec


class LinUcbOptions(AgentOptions):
    """A contextual bandit: trains an encoder, freezes it, then runs LinUCB on its features."""

    algorithm = "linucb:NeuralLinUcb"
    action_kinds = ("discrete",)
    default_batch_size = default_recurrent_batch_size = 64
    default_env_steps_per_update = 2
    # The last layer is narrow, since each update factorises matrices of that width.
    default_network: ClassVar[dict[str, Any]] = {"hidden": (64, 32)}

    type: Literal["neural_linucb"]
    gamma: Fraction = 0.0
    learning_rate: Positive = 3e-3
    encoder_updates: Count = derived(
        1000,
        "Updates that train the encoder, before it is frozen and LinUCB starts. Default: 1,000, or "
        "a quarter of a short run.",
    )
    epsilon: Fraction = Field(
        0.1, description="The probability of a random action while the encoder trains."
    )
    alpha: NonNegative = Field(
        1.0, description="The width of LinUCB's upper confidence bound; 0 is greedy."
    )
    ridge: Positive = Field(
        1.0, description="The ridge penalty, added to the diagonal of each arm's covariance matrix."
    )
    forgetting: PositiveFraction = Field(
        1.0,
        description="Multiplies the regression's statistics at each update. Set it below 1 if "
        "rewards drift over time.",
    )
    action_masks: bool = Field(
        True, description="Choose only legal actions, if the environment gives an action mask."
    )

    @property
    def reads_each_step_once(self) -> bool:
        return True

    def with_run_defaults(self, length: RunLength, data: DataSpec) -> Self:
        options = super().with_run_defaults(length, data)
        if not self.network.hidden:  # the regression has no intercept, which centred inputs need
            raw = self.network.with_defaults(normalize_observations=False)
            options = options.replace(network=raw)
        return options.with_defaults(encoder_updates=min(1000, (length.updates or 4000) // 4))

    def check_run_length(self, length: RunLength) -> None:
        if length.updates and self.encoder_updates >= length.updates:
            raise conflict(
                "agent.encoder_updates",
                f"uses up all {length.updates} updates of the run, so LinUCB would never start",
            )

    def networks(self, parts: Parts) -> Networks:
        torso, arms = parts.torso(), parts.actions
        width = [torso.outputs, *self.network.hidden][-1]
        moments = 2 * arms * (width + 2) ** 2  # a float64 counts as two floats
        solution = arms * width * (width + 1) + 1
        return {
            "encoder": torso + parts.head(torso.outputs, arms, output_bias=False).in_policy(),
            "regression": Size(moments + solution, acting=solution, widest=2 * arms * width),
        }

    def search_space(self) -> Space:
        return super().search_space() | {
            "agent.alpha": log_range(0.1, 5.0),
            "agent.ridge": log_range(0.1, 10.0),
        }
