"""The `evaluation` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from replayforge.api_schema.base import (
    Bounds,
    Fraction,
    Kwargs,
    PositiveCount,
    SpecModel,
    conflict,
    derived,
)
from replayforge.api_schema.sections.env import EnvSpec

INFO_PREFIX = "info_"  # with a key of `info`, the name of its curve
Reduction = Literal["sum", "mean", "last", "min", "max"]
Direction = Literal["max", "min"]


def _check_key(key: str) -> str:
    if not key.isprintable():
        raise ValueError("should be one line of printable text")
    return key


InfoKey = Annotated[str, Field(min_length=1, max_length=128), AfterValidator(_check_key)]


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
    info: dict[InfoKey, Reduction] = Field(
        {},
        max_length=32,
        description="Keys of the steps' `info` to measure, each with how it is reduced over an "
        "episode: `sum`, `mean`, `last`, `min` or `max`. The key `cost` gives the curve "
        "`info_cost`.",
        examples=[{"cost": "sum", "stock": "last"}],
    )
    metric: str = Field(
        "return",
        max_length=256,
        description="The score that picks the best policy and ranks a sweep: mean `return`; the "
        "`success` rate, read from `is_success` or `success` in the info of each episode's last "
        "step; or `info_KEY`, for a key of `evaluation.info`.",
        examples=["return", "success", "info_cost"],
    )
    direction: Direction = Field(
        "max", description="Whether the best `metric` is the highest (`max`) or the lowest (`min`)."
    )
    env_kwargs: Kwargs = Field(
        {},
        description="Laid over `env.kwargs` for scoring, such as another year's prices. The "
        "spaces must stay the same.",
    )
    held_out_steps: Annotated[int, Bounds(ge=1, le=100_000)] | None = derived(
        None,
        "With no environment: about this many of the dataset's steps are kept from training, to "
        "estimate returns on. Default: a fifth, up to 10,000.",
    )
    gamma: Fraction | None = derived(
        None,
        "With no environment: the discount of estimated and logged returns. Default: "
        "`agent.gamma`, or 0.99 for an agent that reads no rewards.",
    )

    @property
    def sign(self) -> int:
        """The factor that makes a better metric the larger."""
        return 1 if self.direction == "max" else -1

    @property
    def curve(self) -> str:
        """The name of the metric's curve."""
        built_in = {"return": "eval_return", "success": "eval_success_rate"}
        return built_in.get(self.metric, self.metric)

    def env_from(self, training: EnvSpec) -> EnvSpec:
        """The environment that policies are scored in."""
        return training.replace(kwargs=training.kwargs | self.env_kwargs)

    @model_validator(mode="after")
    def _check_metric(self) -> Self:
        metrics = ["return", "success", *(INFO_PREFIX + key for key in self.info)]
        if self.metric not in metrics:
            raise conflict(
                "metric",
                f"should be one of {', '.join(metrics)}; a number from `info` is named info_KEY, "
                "and its KEY must be listed in evaluation.info",
            )
        if self.direction == "min" and not self.metric.startswith(INFO_PREFIX):
            raise conflict(
                "direction",
                f"min would keep the policy with the lowest {self.metric}; set evaluation.metric "
                "to the info_KEY that should be low",
            )
        return self
