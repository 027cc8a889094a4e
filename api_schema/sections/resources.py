"""The `actors`, `learner` and `image` sections: the processes of a run, and what each one uses."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from replayforge.api_schema.base import Bounds, SpecModel, derived, matching

MAX_ACTORS = 1024
_MAX_GPUS = 16
MIN_NATIVE_ENVS = 16  # with fewer, operations on arrays cost about as much as they save, or more


def _parse_gpus(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:  # Pydantic would report one error for each side of the union
        raise ValueError(f"should be auto, or a whole number from 0 to {_MAX_GPUS}") from None


def _parse_bytes(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?([KMGT])(i?)B?", value)
    if not found:
        raise ValueError("should be a number of bytes, or a size like 512Mi or 4Gi")
    return round(float(found[1]) * (1024 if found[3] else 1000) ** ("KMGT".index(found[2]) + 1))


def _check_bytes(size: int) -> int:
    if not 2**24 <= size <= 2**46:
        raise ValueError(f"is {size} bytes, but should be from 16Mi to 64Ti; write a size like 4Gi")
    return size


Cpus = Annotated[float, Bounds(ge=0.001, le=1024)]
Gpus = Annotated[
    Literal["auto"] | Annotated[int, Bounds(ge=0, le=_MAX_GPUS)], WrapValidator(_parse_gpus)
]
Memory = Annotated[
    int,
    BeforeValidator(_parse_bytes, json_schema_input_type=int | str),
    AfterValidator(_check_bytes),
]
Profile = Annotated[
    str, matching(r"[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?", "the name of a profile, like gpu-spot")
]
Image = Annotated[
    str,
    Field(max_length=512),
    matching(r"[a-z0-9][A-Za-z0-9_.:/@-]*", "an image like registry.example/team/envs:1.2"),
]


class ResourcesSpec(SpecModel):
    """What each process of one role requests from a cluster."""

    profile: Profile | None = Field(
        None,
        description="On Kubernetes, the name of the operator's profile that picks the nodes for "
        "these processes.",
    )
    cpus: Cpus | None = Field(
        None,
        description="On Kubernetes, the CPU request and limit of each process. Default: a small "
        "request, and no limit.",
    )
    memory: Memory | None = Field(
        None,
        description="On Kubernetes, the memory request and limit of each process, in bytes or "
        "like `4Gi`. Default: from the run's memory estimate.",
    )


class ActorsSpec(ResourcesSpec):
    """The processes that collect experience."""

    count: Annotated[int, Bounds(ge=0, le=MAX_ACTORS)] = derived(
        1, "The number of actor processes. Default: 1; 0 in an offline run."
    )
    envs: Annotated[int, Bounds(ge=1, le=1024)] = derived(
        4,
        "The number of environments that each actor steps. Default: 4. With `env.external`, how "
        "many steps the policy takes in one pass; default: 16.",
    )
    vectorization: Literal["auto", "sync", "native", "subprocess"] = Field(
        "auto",
        description="How an actor steps its environments: `sync` one by one, `native` through "
        "the id's vector entry point, or `subprocess` with a process for each. With `auto`, the "
        f"probe picks `native` for at least {MIN_NATIVE_ENVS} environments if it gives the same "
        "steps, and otherwise `sync`.",
    )


class LearnerSpec(ResourcesSpec):
    """The processes that train the networks."""

    replicas: Annotated[int, Bounds(ge=1, le=64)] = Field(
        1, description="The number of learner processes, which split each batch between them."
    )
    cpus: Cpus | None = Field(
        None,
        description="The most cores that TensorFlow uses in each learner process. On Kubernetes, "
        "also the CPU request and limit. Default: every available core, and a small request.",
    )
    gpus: Gpus = Field(
        "auto",
        description="GPUs for each learner process. `auto` takes one if a working GPU is free, and "
        "otherwise trains on the CPU. With a number, the run waits for that many GPUs.",
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32",
        description="The precision of hidden layers and convolutions in training; `bfloat16` is "
        "mixed precision, for GPUs. Weights, losses and the policy stay float32, and never TF32.",
    )
    jit_compile: bool = Field(
        True,
        description="Compile the update with XLA. The probe turns this off if XLA cannot compile "
        "your code.",
    )

    @property
    def most_gpus(self) -> int:
        """The most GPUs that one learner process may use."""
        return 1 if self.gpus == "auto" else self.gpus

    @property
    def devices(self) -> int:
        return self.replicas * max(1, self.most_gpus)
