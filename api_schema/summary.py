"""How a finished run's policies compare with baselines, and whether it learned."""

from enum import StrEnum, auto

from pydantic import BaseModel, Field, JsonValue

from replayforge.api_schema.sections.evaluation import Direction


class Verdict(StrEnum):
    LEARNED = auto()
    NO_BETTER_THAN_RANDOM = auto()
    NO_BETTER_THAN_CONSTANT = auto()
    CONSTANT_SUFFICES = auto()
    COLLAPSED = auto()
    ESTIMATED_BETTER = auto()
    NO_BETTER_THAN_LOGGED = auto()
    LEFT_THE_DATA = auto()
    UNKNOWN = auto()


class Cause(StrEnum):
    NO_REWARD = auto()
    VALUES_DIVERGED = auto()
    UNSTABLE = auto()
    TOO_FEW_UPDATES = auto()
    METRIC_NOT_REWARDED = auto()
    STILL_IMPROVING = auto()
    NOISE = auto()
    HELD_OUT_DIFFERS = auto()
    SETTLED_ON_ONE_ACTION = auto()
    UNKNOWN = auto()


class Result(BaseModel):
    """Means over the episodes that one policy or baseline played."""

    value: float | None = Field(description="The run's metric, if the episodes gave it.")
    mean_return: float
    success_rate: float | None
    info: dict[str, float] = Field(description="By key of `evaluation.info`.")
    episodes: int = Field(description="A baseline that ran out of time has only the first few.")
    env_steps: int | None = Field(None, description="When a policy was saved.")
    updates: int | None = None


class Summary(BaseModel):
    """All play the episodes of `final_return`, and more if the result is close.

    One that could not be played is null. With no environment the policies' returns are discounted
    estimates, for the held-out episodes of `logged`.
    """

    metric: str = Field(description="The run's `evaluation.metric`.")
    direction: Direction
    best: Result = Field(description="The policy that scored best during the run.")
    last: Result | None = Field(description="The policy as training ended.")
    random: Result | None = Field(description="Uniformly random legal actions.")
    constant: Result | None = Field(description="The best of the constant actions that were tried.")
    logged: Result | None = Field(
        None, description="With no environment: what the dataset's own policy earned."
    )
    constant_action: JsonValue = Field(
        description="Where a mask forbids it, the nearest legal option is taken."
    )
    verdict: str = Field(description="More may be added.", examples=list(map(str, Verdict)))
    cause: str | None = Field(
        description="The likeliest cause of a bad verdict. More may be added.",
        examples=list(map(str, Cause)),
    )
    message: str = Field(description="The verdict and its cause, in words.")
