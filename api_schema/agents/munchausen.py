"""Munchausen DQN."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge.api_schema.agents.q_base import QLearnerOptions
from replayforge.api_schema.base import Bounds, Positive, PositiveCount


class MunchausenOptions(QLearnerOptions):
    """DQN that adds its own log-policy to the reward, which widens the gaps between actions."""

    algorithm = "munchausen:Munchausen"

    type: Literal["munchausen_dqn"]
    target_every_updates: PositiveCount = 50
    temperature: Positive = Field(0.03, description="Of the softmax policy; for rewards near 1.")
    alpha: Annotated[float, Bounds(ge=0, le=1)] = Field(
        0.9, description="The weight of the log-policy bonus. 0 is soft Q-learning."
    )
    bonus_floor: Annotated[float, Bounds(ge=-1e12, le=0)] = Field(
        -1.0, description="Temperature times log-policy is clipped to this from below."
    )
    sample_actions: bool = Field(False, description="Actors sample the softmax, not its best.")
