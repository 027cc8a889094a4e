"""The experiment spec. Validating one resolves its defaults and refuses what cannot work."""

import copy
import math
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from replayforge.api_schema.agents import AGENT_TYPES, AgentSpec
from replayforge.api_schema.agents.base import Horizon
from replayforge.api_schema.agents.support import check_support
from replayforge.api_schema.base import MAX_COUNT, Bounds, SpecModel, composed, conflict, derived
from replayforge.api_schema.sections import (
    ActorsSpec,
    CheckpointSpec,
    DataSpec,
    EnvSpec,
    EvaluationSpec,
    Image,
    InitialWeightsSpec,
    LearnerSpec,
    ReplaySpec,
    StopSpec,
)

DEFAULT_HORIZON_ENV_STEPS = 100_000  # what schedules span when no count limits the run
MAX_NAME_LENGTH = 128
_QUEUED_UPDATES = 128  # two compiled calls, which is what the actors can be ahead by


def _check_name(name: str) -> str:
    # No-break spaces and joiners belong to ordinary French, Persian and emoji.
    visible = name.translate(dict.fromkeys(map(ord, "\u00a0\u202f\u200c\u200d")))
    if not visible.strip() or not visible.isprintable():
        raise ValueError("should be one line of printable text")
    return composed(name)


Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(_check_name)]
Seed = Annotated[int, Bounds(ge=0, le=2**32 - 1)]


class ExperimentSpec(SpecModel):
    """One training run. Only `env.id`, `agent.type` and one `stop` limit are required."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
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
        }
    )

    name: Name = derived(
        "", "A label; it need not be unique. Default: the agent type and the environment."
    )
    seed: Seed = Field(0, description="Every random stream of the run derives from this.")
    env: EnvSpec
    agent: AgentSpec
    replay: ReplaySpec = Field(default_factory=ReplaySpec)
    data: DataSpec = Field(default_factory=DataSpec)
    initial_weights: InitialWeightsSpec | None = Field(
        None, description="Start from the weights of another experiment."
    )
    image: Image | None = Field(
        None, description="Kubernetes: the workers' image, among those that the operator allows."
    )
    actors: ActorsSpec = Field(default_factory=ActorsSpec)
    learner: LearnerSpec = Field(default_factory=LearnerSpec)
    evaluation: EvaluationSpec = Field(default_factory=EvaluationSpec)
    checkpoint: CheckpointSpec = Field(default_factory=CheckpointSpec)
    stop: StopSpec

    @classmethod
    def defaults_for(cls, agent_type: str) -> Self:
        """What a spec that names little but this agent resolves to."""
        data = dict.fromkeys(AGENT_TYPES[agent_type].needs_data[:1], "any")
        stop = {"updates" if "offline" in data else "env_steps": DEFAULT_HORIZON_ENV_STEPS}
        return cls.model_validate(
            {"env": {"id": "Any-v0"}, "agent": {"type": agent_type}, "data": data, "stop": stop}
        )

    @property
    def steps_per_batch(self) -> int:
        return self.agent.batch_size * self.replay.sequence_length

    def schedule_steps(self, env_steps: int, updates: int) -> int:
        """What schedules run on. Offline, an update stands for a step."""
        return updates if self.data.offline else env_steps

    def imported_modules(self) -> dict[str, str]:
        """The modules that workers would import for this spec, by the field that names each."""
        paths = {"env.id": self.env.id} | {
            f"env.wrappers.{index}.import": wrapper.path
            for index, wrapper in enumerate(self.env.wrappers)
        }
        paths |= {f"agent.{field}": path for field, path in self.agent.import_paths().items()}
        return {field: path.partition(":")[0] for field, path in paths.items() if ":" in path}

    @model_validator(mode="after")
    def _resolve(self) -> Self:
        task = self.env.id.rpartition(":")[2].replace("/", "-")  # no route takes a slash
        self.fill(name=f"{self.agent.type}-{task}"[:MAX_NAME_LENGTH])
        if self.env.preprocessing == "atari":
            self.env.fill(frame_stack=4)
        if not self.agent.uses_rewards:
            unused = ("reward_scale", "reward_clip")
            self.agent.refuse_changes(unused, f"since {self.agent.type} reads no reward", "agent.")
        elif self.env.preprocessing == "atari" and not self.agent.rescales_values:
            self.agent.fill(reward_clip=1.0)
        self.env.fill(frame_stack=self.agent.default_frame_stack)
        self.agent.fill_batch_size(self.learner.devices)
        self._resolve_data()
        self._fill_replay()
        horizon = self._horizon()
        self.agent.resolve(horizon)
        self.replay.importance_exponent.fill(over_env_steps=horizon.env_steps)
        period = min(max(horizon.env_steps // 20, 100), 25_000)
        if self.data.offline:
            self.evaluation.fill(every_updates=period)
        elif self.evaluation.every_updates is None:
            self.evaluation.fill(every_env_steps=period)
        check_support(self)
        self._check_windows()
        self._check_flow()
        self._check_queue()
        return self

    def _resolve_data(self) -> None:
        agent, data = self.agent, self.data
        agent.take_data(data)
        if data.demonstrations:
            data.demonstration_share = data.demonstration_share or agent.default_demonstration_share
            if agent.batch_size < 2 * self.learner.replicas:
                raise conflict("agent.batch_size", "leaves a replica no room for demonstrations")
        elif data.demonstration_share:
            raise conflict("data.demonstration_share", "has no effect without data.demonstrations")
        recurrent = agent.network.recurrent
        if recurrent and recurrent.sees_reward and not agent.uses_rewards:
            raise conflict("agent.network.recurrent.sees_reward", f"{agent.type} reads no reward")
        if not data.offline:
            if not self.actors.count:
                raise conflict("actors.count", "must be at least 1, unless data.offline is set")
            return
        self.actors.fill(count=0)
        self.replay.fill(warmup_steps=0, samples_per_insert=None)
        of_collection = {
            "actors.count": self.actors.count,
            "env.end_on_life_loss": self.env.end_on_life_loss,
            "replay.warmup_steps": self.replay.warmup_steps,
            "replay.samples_per_insert": self.replay.samples_per_insert,
            "evaluation.every_env_steps": self.evaluation.every_env_steps,
            "stop.env_steps": self.stop.env_steps,
        }
        for field in filter(of_collection.get, of_collection):
            raise conflict(field, "an offline run collects no steps, and counts in updates")

    def _fill_replay(self) -> None:
        agent, replay = self.agent, self.replay
        replay.fill(**copy.deepcopy(agent.default_replay))
        env_steps_per_update = agent.default_env_steps_per_update
        if agent.network.recurrent:
            replay.fill(sequence_length=16)
            replay.fill(burn_in=replay.sequence_length // 4)
            env_steps_per_update *= 4
        ratio = self.steps_per_batch / env_steps_per_update
        replay.fill(
            samples_per_insert=max(ratio, self._least_ratio()),
            warmup_steps=min(2000, replay.capacity, self.stop.env_steps or 2000) // 2,
        )
        needs = (replay.warmup_steps, self._least_capacity(), self._least_queue_capacity())
        replay.fill(capacity=min(max(replay.capacity, *needs), 10**9))

    def _least_ratio(self) -> float:
        """An update takes a batch of windows from the queue, and must outrun the actors."""
        return 2.0 * self.replay.sequence_length if self.agent.reads_each_step_once else 0.0

    def _least_queue_capacity(self) -> int:
        """Half of replay holds the longest queue; the rest covers eviction and a restart."""
        ratio = self.replay.samples_per_insert
        if not (self.agent.reads_each_step_once and ratio):
            return 0
        ahead = math.ceil(_QUEUED_UPDATES * self.steps_per_batch / ratio)
        return 2 * (self.replay.warmup_steps + ahead)

    def _least_capacity(self) -> int:
        """Below this, a window's first step could be evicted before its last one arrives."""
        replay = self.replay
        window = self.env.frame_stack + replay.burn_in + replay.sequence_length + self.agent.n_step
        return 2 * self.actors.count * self.actors.envs * window

    def _horizon(self) -> Horizon:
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
        return Horizon(
            min(env_steps, default=DEFAULT_HORIZON_ENV_STEPS), min(updates, default=None)
        )

    def _check_windows(self) -> None:
        agent, replay, devices = self.agent, self.replay, self.learner.devices
        if replay.burn_in and not agent.network.recurrent:
            raise conflict(
                "replay.burn_in", "warms a recurrent state, but agent.network.recurrent is not set"
            )
        if agent.network.recurrent and replay.sequence_length == 1:
            raise conflict(
                "replay.sequence_length",
                "a recurrent network cannot learn to remember from windows of 1 step; raise this "
                "or leave it out",
            )
        if agent.batch_size % devices:
            raise conflict(
                "agent.batch_size",
                f"{agent.batch_size} does not divide evenly among the learner's {devices} devices",
            )

    def _check_flow(self) -> None:
        replay, budget, evaluation = self.replay, self.stop.env_steps, self.evaluation
        is_evaluated = evaluation.every_env_steps or evaluation.every_updates
        if self.stop.mean_return is not None and not is_evaluated:
            raise conflict("stop.mean_return", "could never be met, since evaluation has no period")
        if replay.warmup_steps > replay.capacity:
            raise conflict(
                "replay.warmup_steps",
                f"{replay.warmup_steps} steps do not fit in replay.capacity ({replay.capacity})",
            )
        if budget is not None and replay.warmup_steps >= budget:
            raise conflict(
                "replay.warmup_steps",
                f"{replay.warmup_steps} uses up stop.env_steps ({budget}), so nothing would train",
            )
        if replay.capacity < self._least_capacity():
            raise conflict(
                "replay.capacity",
                f"must be at least {self._least_capacity()}, to hold two windows from each of the "
                f"{self.actors.count * self.actors.envs} environments",
            )

    def _check_queue(self) -> None:
        replay, why = self.replay, f"since {self.agent.type} has to read every step"
        if (replay.samples_per_insert or 0) < (least := self._least_ratio()):
            raise conflict("replay.samples_per_insert", f"must be at least {least:g}, {why}")
        if replay.capacity < (least := self._least_queue_capacity()):
            raise conflict("replay.capacity", f"must be at least {least}, {why}")
