"""The `evaluation` section."""

from typing import Annotated, Literal

from pydantic import Field

from replayforge.api_schema.base import Bounds, PositiveCount, SpecModel, derived


class EvaluationSpec(SpecModel):
    """How the policy is scored, without exploration. The final policy is always scored."""

    every_env_steps: PositiveCount | None = derived(
        None,
        "Environment steps between evaluations. Default, unless `every_updates` is set: a 20th of "
        "the run, from 100 to 25,000.",
    )
    every_updates: PositiveCount | None = derived(
        None, "Updates between evaluations. Default: a 20th of an offline run, and otherwise off."
    )
    episodes: Annotated[int, Bounds(ge=1, le=10_000)] = Field(
        10, description="The number of episodes in each evaluation."
    )
    max_episode_steps: PositiveCount | None = Field(
        None,
        description="Truncates an evaluation episode after this many steps. Default: the "
        "environment's time limit, or 27,000 if it has none.",
    )
    metric: Literal["return", "success"] = Field(
        "return",
        description="The score that picks the best policy: mean `return`, or the `success` rate, "
        "read from `is_success` or `success` in the info of each episode's last step.",
    )
