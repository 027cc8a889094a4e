"""The requests and replies of `/act`."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from replayforge.api_schema.base import Real, SpecModel

MAX_BATCH_STEPS = 1000

Observation = Annotated[Any, Field(description="Nested as the observation space is.")]
ActionMask = Annotated[
    list[Any] | dict[str, Any] | None,
    Field(
        description="True or 1 for each legal option, choice after choice. Or nested as the action "
        "space is, as in Gymnasium's `sample`."
    ),
]
Action = int | float | bool | str | list[Any] | dict[str, Any]


class ActRequest(SpecModel):
    """One step's input to a policy, as the environment gives it after its wrappers."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"observation": [0, 0.1, 0, -0.1]}]})

    observation: Observation
    state: str | None = Field(
        None, description="The last reply's `state`. Leave it out as an episode starts."
    )
    action_mask: ActionMask = None
    reward: Real | None = Field(None, description="The reward that came with the observation.")


class ActReply(BaseModel):
    action: Action = Field(description="Nested as the action space is.")
    state: str = Field(
        description="The policy's state: opaque, and possibly empty. Pass it with the next step."
    )
    values: list[float | None] | None = Field(
        description="Each option's value in reward units, choice after choice, null where masked. "
        "Null as a whole unless the agent is a discrete value learner."
    )
    state_value: float | None
