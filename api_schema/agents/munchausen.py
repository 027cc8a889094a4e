"""Munchausen DQN."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge.api_schema.agents.q_base import QLearnerOptions
from replayforge.api_schema.base import Bounds, Fraction, Positive, PositiveCount
from replayforge.api_schema.search_space import Space, log_range


class MunchausenOptions(QLearnerOptions):
    """Munchausen DQN: adds its log-policy to the reward, which widens the gaps between actions."""

    algorithm = "munchausen:Munchausen"

    type: Literal["munchausen_dqn"]
    target_every_updates: PositiveCount = 50
    temperature: Positive = Field(
        0.03,
        description="The temperature of the softmax policy. It is in scaled reward.",
    )
    alpha: Fraction = Field(
        0.9, description="The weight of the log-policy bonus; 0 gives soft Q-learning."
    )
    bonus_floor: Annotated[float, Bounds(ge=-1e12, le=0)] = Field(
        -1.0,
        description="The lower limit to which `temperature` times the log-policy is clipped in the "
        "bonus.",
    )
    sample_actions: bool = Field(
        False,
        description="Actors sample from the softmax policy, instead of taking the greedy action.",
    )

    def search_space(self) -> Space:
        return super().search_space() | {"agent.temperature": log_range(0.003, 0.3)}
