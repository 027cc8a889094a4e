"""The `replay` section."""

from typing import Annotated

from pydantic import Field

from replayforge.api_schema.base import (
    Bounds,
    Count,
    Fraction,
    PositiveFraction,
    SpecModel,
    derived,
)
from replayforge.api_schema.schedule import Schedule

MAX_CAPACITY = 10**9


class ImportanceSchedule(Schedule):
    """The importance-sampling exponent (beta) of prioritized replay, over the run."""

    start: Fraction = Field(0.4, description="The exponent at the run's first step.")
    end: Fraction = Field(1.0, description="The exponent from `over_env_steps` on.")


class HindsightSpec(SpecModel):
    """Hindsight replay: trains as if goals that were achieved by chance had been wanted."""

    share: PositiveFraction = Field(0.8, description="The share of samples that get such a goal.")
    future_steps: Annotated[int, Bounds(ge=1, le=1024)] = Field(
        100, description="The goal is one achieved in the same episode, at most this far ahead."
    )


class ReplaySpec(SpecModel):
    """The replay buffer: how much it keeps, and how it is sampled."""

    capacity: Annotated[int, Bounds(ge=1, le=MAX_CAPACITY)] = derived(
        100_000,
        "The replay buffer's size, in environment steps. Datasets are held whole, apart from it. "
        "Default: 100,000, or more if other settings need it.",
    )
    warmup_steps: Count = derived(
        0,
        "Steps before learning starts, taken at random or by the policy of `initial_weights`. "
        "Default: 1,000; fewer in a tiny run.",
    )
    samples_per_insert: Annotated[float, Bounds(ge=1e-3, le=1e9)] | None = derived(
        None,
        "The replay ratio: steps sampled for training per step collected. Null lets actors and "
        "learner each run at full speed. Default: one update every 1 or 2 steps, by agent type, "
        "and a quarter as often with a recurrent network.",
    )
    priority_exponent: Fraction = derived(
        0.0,
        "The exponent (alpha) of prioritized replay; 0 samples uniformly. Default: by agent type.",
    )
    importance_exponent: ImportanceSchedule = Field(
        default_factory=ImportanceSchedule,
        description="The importance-sampling exponent (beta) of prioritized replay; 1 corrects "
        "its bias fully. Default: 0.4 rising to 1; 0.6 for r2d2.",
    )
    actor_priorities: bool = derived(
        False,
        "New steps get a priority from their actor's Q values, and not the largest seen. It needs "
        "prioritized replay, a DQN agent with no `distribution`, and no `hindsight`. Default: on "
        "for ape_x and r2d2, where those hold.",
    )
    sequence_length: Annotated[int, Bounds(ge=1, le=1024)] = derived(
        1, "Steps trained on in each sampled sequence. Default: 1; 16 with a recurrent network."
    )
    burn_in: Annotated[int, Bounds(ge=0, le=1024)] = derived(
        0,
        "Steps before each sequence that only warm up the recurrent state. Default: a quarter of "
        "`sequence_length` with a recurrent network.",
    )
    hindsight: HindsightSpec | None = Field(
        None,
        description="`{}` relabels goals, for an environment with `achieved_goal`, `desired_goal` "
        "and `compute_reward`. It makes sparse rewards learnable.",
    )
    clip_outliers: bool = Field(
        True,
        description="Takes a reward or an observation that is far larger than all others for a "
        "glitch, and clips it in training until it recurs. With `hindsight`, rewards stay whole.",
    )
