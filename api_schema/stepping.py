"""The requests and replies of `/steps`."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from replayforge.api_schema.acting import Action, ActionMask, Observation
from replayforge.api_schema.base import Count, Real, SpecModel, conflict


class StepRequest(SpecModel):
    """What an outside simulator saw at one step of an episode."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"episode": "plant-7/42", "step": 0, "observation": [0, 0.1, 0, -0.1]}]
        }
    )

    episode: Annotated[str, Field(min_length=1, max_length=256, coerce_numbers_to_str=True)] = (
        Field(description="The caller's own id, which no other episode of the run has.")
    )
    step: Count = Field(description="0 for the episode's first observation, and then 1, 2, …")
    observation: Observation
    reward: Real | None = Field(None, description="For the previous action. Default: 0.")
    terminated: bool | None = Field(False, description="The episode has reached an end state.")
    truncated: bool | None = Field(
        False, description="The episode is cut short, as by a time limit."
    )
    action_mask: ActionMask = None
    evaluation: bool | None = Field(
        False,
        description="Set on every step of an episode that scores the policy. It acts without "
        "exploration, and is not trained on.",
    )
    info: dict[str, Any] | None = Field(
        None, description="Numbers for `evaluation.info`, and `is_success`."
    )

    @model_validator(mode="after")
    def _refuse_null_reward(self) -> Self:
        if self.step and self.reward is None and "reward" in self.model_fields_set:
            raise conflict(
                "reward", "is null, as JSON may write NaN; give a number or leave it out"
            )
        return self


class StepReply(BaseModel):
    action: Action | None = Field(
        description="Nested as the action space is. Null once the episode is over."
    )
