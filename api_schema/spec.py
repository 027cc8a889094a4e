"""The experiment spec's top-level fields. See `resolution.py` and `checks.py` for the rest."""

import math
from typing import Annotated, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from replayforge.api_schema.agents import AGENT_TYPES, AgentSpec
from replayforge.api_schema.agents.auto_options import AUTO, AutoOptions
from replayforge.api_schema.base import (
    CODE_ID_PATTERN,
    MAX_COUNT,
    Name,
    Seed,
    SpecModel,
    derived,
    matching,
)
from replayforge.api_schema.checks import check, check_env_source
from replayforge.api_schema.resolution import resolve, resolve_without_agent, without_open_defaults
from replayforge.api_schema.schedule import RunLength
from replayforge.api_schema.sections import (
    ActorsSpec,
    CheckpointSpec,
    DataSpec,
    EnvSpec,
    EvaluationSpec,
    InitialWeightsSpec,
    LearnerSpec,
    ReplaySpec,
    StopSpec,
)
from replayforge.api_schema.sections.resources import Image

_DEFAULT_RUN_ENV_STEPS = 100_000  # the assumed length of a run that no count limits
CodeId = Annotated[
    str,
    matching(
        CODE_ID_PATTERN,
        "an id from POST /v1/code or Client.upload_code; only the command line takes a folder",
    ),
]


class ExperimentSpec(SpecModel):
    """One training run. It needs one `stop` limit, and `env` unless it trains offline."""

    model_config = ConfigDict(
        defer_build=False,  # or each model that holds a spec would build this schema anew
        json_schema_extra={
            "examples": [
                {"env": {"id": "CartPole-v1"}, "stop": {"env_steps": 50000}},
                {
                    "name": "cartpole",
                    "env": {"id": "CartPole-v1"},
                    "agent": {"type": "rainbow"},
                    "stop": {"env_steps": 50000, "mean_return": 475},
                },
                {
                    "env": {"id": "Pendulum-v1"},
                    "agent": {"type": "sac"},
                    "stop": {"env_steps": 20000},
                },
            ]
        },
    )

    name: Name = derived(
        "", "A label for the run; it need not be unique. Default: the agent type and environment."
    )
    seed: Seed = Field(0, description="The seed of every random number generator in the run.")
    env: EnvSpec = Field(default_factory=lambda: EnvSpec.model_validate({}))
    agent: AgentSpec = Field(default_factory=lambda: AutoOptions(type=AUTO))
    replay: ReplaySpec = Field(default_factory=ReplaySpec)
    data: DataSpec = Field(default_factory=DataSpec)
    initial_weights: InitialWeightsSpec | None = Field(
        None, description="Fine-tune: start from the weights of another experiment."
    )
    code: CodeId | None = Field(
        None,
        description="The id of uploaded code, which workers import from. In a file given to the "
        "command line, a folder relative to that file.",
        exclude_if=lambda code: code is None,  # a stored idempotency digest hashes the dump
    )
    image: Image | None = Field(
        None, description="On Kubernetes, the workers' container image. The operator must allow it."
    )
    actors: ActorsSpec = Field(default_factory=ActorsSpec)
    learner: LearnerSpec = Field(default_factory=LearnerSpec)
    evaluation: EvaluationSpec = Field(default_factory=EvaluationSpec)
    checkpoint: CheckpointSpec = Field(default_factory=CheckpointSpec)
    stop: StopSpec

    @model_validator(mode="after")
    def _resolve_and_check(self) -> "ExperimentSpec":
        """`model_validate` returns the resolved copy. A constructor cannot, so do not call one."""
        check_env_source(self)
        resolved = resolve(self)
        check(resolved)
        return resolve_without_agent(self) if self.awaits_agent else resolved

    # A return type would replace the model's JSON Schema.
    @model_serializer(mode="wrap")
    def _serialize(self, handler: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Until an agent is chosen, the defaults that it may set stay out, and so stay open."""
        document = handler(self)
        return without_open_defaults(self, document) if self.awaits_agent else document

    @property
    def awaits_agent(self) -> bool:
        """Whether the probe has yet to choose the agent."""
        return self.agent.type == AUTO

    @property
    def has_only_logs(self) -> bool:
        """Whether no policy can be played, so that returns are estimated from `data.offline`."""
        return not (self.env.source or self.env.external)

    @classmethod
    def defaults_for(cls, agent_type: str) -> Self:
        """The resolved form of the smallest valid spec for this agent type."""
        data = dict.fromkeys(AGENT_TYPES[agent_type].needs_data[:1], "any")
        stop = {"updates" if "offline" in data else "env_steps": _DEFAULT_RUN_ENV_STEPS}
        return cls.model_validate(
            {"env": {"id": "Any-v0"}, "agent": {"type": agent_type}, "data": data, "stop": stop}
        )

    @property
    def steps_per_batch(self) -> int:
        return self.agent.batch_size * self.replay.sequence_length

    @property
    def clips_outlier_rewards(self) -> bool:
        """Hindsight pays prizes that no stored step has, and which would pass for glitches."""
        return self.replay.clip_outliers and not (self.replay.hindsight or self.agent.reward_clip)

    @property
    def run_length(self) -> RunLength:
        """Converts between `stop`'s steps and updates through the replay ratio."""
        stop, warmup, ratio = self.stop, self.replay.warmup_steps, self.replay.samples_per_insert
        env_steps = [stop.env_steps] if stop.env_steps else []
        updates = [stop.updates] if stop.updates else []
        if self.data.offline:
            env_steps += updates
        if ratio and stop.updates:
            trained = math.ceil(stop.updates * self.steps_per_batch / ratio)
            env_steps.append(min(warmup + trained, MAX_COUNT))
        if ratio and stop.env_steps:
            updates.append(max(0, int((stop.env_steps - warmup) * ratio / self.steps_per_batch)))
        return RunLength(min(env_steps, default=_DEFAULT_RUN_ENV_STEPS), min(updates, default=None))

    def schedule_steps(self, env_steps: int, updates: int) -> int:
        """The position in a schedule. An offline run counts each update as a step."""
        return updates if self.data.offline else env_steps

    def imported_modules(self) -> dict[str, str]:
        """The modules that workers would import for this spec, by the field that names each."""
        paths = {self.env.source_field: self.env.source} | {
            f"env.wrappers.{index}.import": wrapper.path
            for index, wrapper in enumerate(self.env.wrappers)
        }
        paths |= {f"agent.{field}": path for field, path in self.agent.import_paths().items()}
        return {field: path.partition(":")[0] for field, path in paths.items() if ":" in path}
