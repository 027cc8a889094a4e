"""An outside simulator's steps, on their way through Redis to a worker, and the answers.

A call waits on its worker's list, and the answer on a list of the controller that asked. Both
lists expire, since a caller who gets no answer asks again.
"""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

EXPIRY_SECONDS = 15
Refusal = Literal["invalid", "busy", "over"]


class Step(NamedTuple):
    """A `StepRequest` that fits the run's spaces, encoded as a `TimeStep` is."""

    episode: str
    step: int
    observation: list[bytes]
    mask: bytes | None
    reward: float
    terminated: bool
    ended: bool
    info: dict[str, float]


class Call(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    reply_to: str  # the key of the controller's list
    number: int  # among that controller's calls
    steps: list[Step]  # of distinct episodes


class Answer(BaseModel):
    number: int
    actions: list[Any] = []  # as JSON, and None where the episode is over
    refusal: Refusal | None = None
    message: str = ""
    step_index: int = 0  # with `field`, where an invalid call is at fault
    field: str = ""
