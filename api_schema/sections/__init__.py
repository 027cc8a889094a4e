"""The sections of a spec, other than the agent."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from replayforge.api_schema.base import (
    Bounds,
    Count,
    Fraction,
    Positive,
    PositiveCount,
    Real,
    Schedule,
    SpecModel,
    conflict,
    derived,
)

_ID = r"[a-z0-9][a-z0-9_-]{0,63}"
_PROFILE = r"[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?"
_MAX_GPUS = 16
_MODULE = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {expected}")
        return text

    return AfterValidator(check)


def _read_gpus(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:  # which has one error for each side of the union
        raise ValueError(f"should be auto, or a whole number from 0 to {_MAX_GPUS}") from None


def _check_storable(kwargs: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        json.dumps(kwargs, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise ValueError("should hold only finite numbers and valid Unicode text") from error
    return kwargs


def _read_size(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?([KMGT])(i?)B?", value)
    if not found:
        raise ValueError("should be a number of bytes, or a size like 512Mi or 4Gi")
    return round(float(found[1]) * (1024 if found[3] else 1000) ** ("KMGT".index(found[2]) + 1))


def _check_size(size: int) -> int:
    if not 2**24 <= size <= 2**46:
        raise ValueError(f"is {size} bytes, but should be from 16Mi to 64Ti; write a size like 4Gi")
    return size


Cpus = Annotated[float, Bounds(ge=0.001, le=1024)]
Gpus = Annotated[
    Literal["auto"] | Annotated[int, Bounds(ge=0, le=_MAX_GPUS)], WrapValidator(_read_gpus)
]
Memory = Annotated[
    int,
    BeforeValidator(_read_size, json_schema_input_type=int | str),
    AfterValidator(_check_size),
]
Image = Annotated[
    str,
    Field(max_length=512),
    _matching(r"[a-z0-9][A-Za-z0-9_.:/@-]*", "an image like registry.example/team/envs:1.2"),
]
Kwargs = Annotated[dict[str, JsonValue], AfterValidator(_check_storable)]
EnvId = Annotated[
    str,
    Field(max_length=256),
    _matching(
        rf"({_MODULE}:)?([\w-]+/)?[\w.-]+", "an id like CartPole-v1 or my_package.envs:Warehouse-v0"
    ),
]
DatasetId = Annotated[str, _matching(_ID, "the id of an uploaded dataset")]
ImportPath = Annotated[
    str,
    Field(max_length=256),
    _matching(rf"{_MODULE}:[^\W\d]\w*", "a path like gymnasium.wrappers:TimeLimit"),
]


class WrapperSpec(SpecModel):
    """A Gymnasium wrapper, or a function from an environment to an environment."""

    path: ImportPath = Field(alias="import", description="`module:name`, in an allowed module.")
    kwargs: Kwargs = Field({}, description="Passed after the environment.")


class EnvSpec(SpecModel):
    """A Gymnasium environment."""

    id: EnvId = Field(
        description="A registered id, or `module:id` to import the module that registers it.",
        examples=["CartPole-v1", "my_package.envs:Warehouse-v0"],
    )
    kwargs: Kwargs = Field({}, description="Passed to `gymnasium.make`.")
    wrappers: list[WrapperSpec] = Field([], max_length=32, description="Innermost first.")
    preprocessing: Literal["atari"] | None = Field(
        None,
        description="`atari`: up to 30 no-ops at reset, 4 frames per action, and 84 x 84 grey "
        "images, before `wrappers`. It also brings 4 stacked frames, and clipped rewards unless "
        "values are rescaled.",
    )
    end_on_life_loss: bool = Field(
        False,
        description="In training, an episode terminates when `info['lives']` falls, and the next "
        "goes on with the same game. Returns and evaluation are of whole games.",
    )
    frame_stack: Annotated[int, Bounds(ge=1, le=64)] = derived(
        1,
        "How many of the latest observations the policy sees. Default: 1; 3 for drq; 4 for Atari.",
    )


class ImportanceSchedule(Schedule):
    """How fully the bias of prioritized sampling is corrected. By default it spans the run."""

    start: Fraction = Field(0.4, description="At the run's first step.")
    end: Fraction = Field(1.0, description="From `over_env_steps` on.")


class ReplaySpec(SpecModel):
    """What is kept, and how it is sampled."""

    capacity: Annotated[int, Bounds(ge=1, le=10**9)] = derived(
        100_000,
        "Environment steps kept; a dataset is always held whole. Default: 100,000, or more if "
        "other settings need it.",
    )
    warmup_steps: Count = derived(
        0, "Steps of random actions before the first update. Default: 1,000; fewer in a tiny run."
    )
    samples_per_insert: Annotated[float, Bounds(ge=1e-3, le=1e9)] | None = derived(
        None,
        "Trained steps per collected step; null lets both sides run freely. Default: an update "
        "every step or two, by agent type, and a quarter as often if recurrent.",
    )
    priority_exponent: Fraction = derived(
        0.0, "How strongly errors steer sampling; 0 is uniform. Default: by agent type."
    )
    importance_exponent: ImportanceSchedule = Field(
        default_factory=ImportanceSchedule, description="Default: 0.4 rising to 1; 0.6 for r2d2."
    )
    sequence_length: Annotated[int, Bounds(ge=1, le=1024)] = derived(
        1, "Trained steps per window. Default: 1; 16 if recurrent."
    )
    burn_in: Annotated[int, Bounds(ge=0, le=1024)] = derived(
        0, "Earlier steps that only warm the recurrent state. Default: a quarter of the sequence."
    )


class DataSpec(SpecModel):
    """Datasets to learn from, each by the id that its upload returned."""

    offline: DatasetId | None = Field(
        None, description="Takes the place of replay. There are no actors, and updates count."
    )
    demonstrations: DatasetId | None = Field(
        None, description="Fills a share of every batch, and is never evicted."
    )
    demonstration_share: Annotated[float, Bounds(gt=0, lt=1)] | None = Field(
        None, description="That share. Default: a quarter; a half for sqil."
    )
    examples: DatasetId | None = Field(
        None, description="Observations that count as success, for rce and sqil."
    )

    def ids(self) -> dict[str, str]:
        """The datasets that it names, by the field that names each."""
        named = self.model_dump(include={"offline", "demonstrations", "examples"})
        return {f"data.{field}": id_ for field, id_ in named.items() if id_}


class PlacedSpec(SpecModel):
    """What each process asks of a cluster."""

    profile: Annotated[str, _matching(_PROFILE, "the name of a profile, like gpu-spot")] | None = (
        Field(None, description="Kubernetes: where each runs, among the operator's profiles.")
    )
    cpus: Cpus | None = Field(
        None, description="Kubernetes: request and limit for each. Default: a small request only."
    )
    memory: Memory | None = Field(
        None,
        description="Kubernetes: request and limit for each, in bytes or like `4Gi`. Default: from "
        "the memory estimate.",
    )


class ActorsSpec(PlacedSpec):
    """The processes that collect experience."""

    count: Annotated[int, Bounds(ge=0, le=1024)] = derived(
        1, "Actor processes. Default: 1; 0 offline."
    )
    envs: Annotated[int, Bounds(ge=1, le=1024)] = Field(4, description="Environments in each.")


class LearnerSpec(PlacedSpec):
    """The processes that train."""

    replicas: Annotated[int, Bounds(ge=1, le=64)] = Field(1, description="Learner processes.")
    cpus: Cpus | None = Field(
        None,
        description="The most cores that TensorFlow uses in each; on Kubernetes, also its request "
        "and limit. Default: all that it may use, and a small request only.",
    )
    gpus: Gpus = Field(
        "auto",
        description="GPUs for each process. `auto` is one if that is free and works, and else "
        "none. A number waits for them, and never falls back on the CPU.",
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32",
        description="Of hidden layers and convolutions in training; `bfloat16` is for GPUs. "
        "Weights, losses and the policy stay float32, which is never TF32.",
    )
    jit_compile: bool = Field(
        True, description="Compile updates with XLA. The probe turns it off if your code cannot be."
    )

    @property
    def most_gpus(self) -> int:
        """For each process."""
        return 1 if self.gpus == "auto" else self.gpus

    @property
    def devices(self) -> int:
        return self.replicas * max(1, self.most_gpus)


class EvaluationSpec(SpecModel):
    """Scoring without exploration. The policy at the end of a run is scored too."""

    every_env_steps: PositiveCount | None = derived(
        None, "Default, unless `every_updates` is set: a 20th of the run, from 100 to 25,000."
    )
    every_updates: PositiveCount | None = derived(
        None, "Also score on this period. Default: offline, a 20th of the run."
    )
    episodes: Annotated[int, Bounds(ge=1, le=10_000)] = Field(10, description="Per score.")
    max_episode_steps: PositiveCount | None = Field(
        None, description="Cuts an episode short. Default: the environment's limit, else 27,000."
    )
    metric: Literal["return", "success"] = Field(
        "return",
        description="What picks the best policy. `success` reads `is_success` or `success` from "
        "the info of an episode's last step.",
    )


class CheckpointSpec(SpecModel):
    """Saving the learner's state and replay. It is also saved when a run ends or is suspended."""

    every_seconds: Positive = Field(60.0, description="Running time between checkpoints.")
    keep: Annotated[int, Bounds(ge=1, le=100)] = Field(
        2, description="How many of the latest are kept, beside the best."
    )


class InitialWeightsSpec(SpecModel):
    """Networks that both agents have are copied. Optimizers, counters and replay start afresh."""

    experiment: Annotated[str, _matching(_ID, "the id of an experiment")] = Field(
        description="The one to copy from."
    )
    checkpoint: Literal["best", "latest"] = Field("best", description="Which of its checkpoints.")


class StopSpec(SpecModel):
    """The first limit that is met ends the run. At least one is required."""

    env_steps: PositiveCount | None = Field(None, description="Steps over all actors.")
    updates: PositiveCount | None = Field(None, description="Gradient updates.")
    seconds: Positive | None = Field(None, description="Running time, without start-up or pauses.")
    mean_return: Real | None = Field(
        None, description="An evaluation's mean return. It must hold again on fresh episodes."
    )

    @model_validator(mode="after")
    def _check_any(self) -> Self:
        if all(limit is None for _, limit in self):
            raise conflict("", "needs a limit: env_steps, updates, seconds or mean_return")
        return self
