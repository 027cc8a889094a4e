"""The `agent` section of a spec that leaves the agent to the probe. `auto.py` makes the choice."""

from typing import Final, Literal

from pydantic import Field

from replayforge.api_schema.agents.base import AgentOptions
from replayforge.api_schema.search_space import Space
from replayforge.api_schema.sections import DataSpec

AUTO: Final = "auto"


class AutoOptions(AgentOptions):
    """Picks an agent and its settings from the spaces, the episode's length and the budget.

    It takes the settings that all agents have. Those that you give are kept.
    """

    # They only stand in for the chosen agent's, while the rest of the spec is checked.
    default_batch_size = 64
    default_env_steps_per_update = 1

    type: Literal["auto"] = AUTO
    action_masks: bool = Field(
        True, description="Choose only legal actions, if the environment gives an action mask."
    )

    def check_data(self, data: DataSpec) -> None:
        """Any data will do, since it decides the agent."""

    def search_space(self) -> Space:
        """Empty: the search waits for the probe's pick, and then takes that agent's space."""
        return {}
