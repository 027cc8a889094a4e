"""Resolves a spec: fills in every default that depends on something else.

1. `resolve` runs whenever a spec is validated. It needs only the spec. A spec that names no agent
   gets `resolve_without_agent` instead, until the probe has chosen one.
2. `resolve_for_environment` runs in the probe, which has seen the environment. The probe also
   settles `actors.vectorization`, by trying the vector environment.
3. The probe's dry run (`workers/learner/dry_run.py`) adds what only the user's code can tell.

Each step returns a new spec, and changes nothing when it is repeated. A default that belongs to
one agent type is in that agent's `with_run_defaults` or `with_environment_defaults`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from replayforge.api_schema import checks
from replayforge.api_schema.base import MAX_NAME_LENGTH, SpecModel
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.sections.replay import MAX_CAPACITY

if TYPE_CHECKING:
    from replayforge.api_schema.spec import ExperimentSpec

_AGENT_SECTIONS = ("agent", "replay")
_ATARI_FRAME_STACK = 4
_EXTERNAL_BATCH = 16
_DEFAULT_ESTIMATE_DISCOUNT = 0.99
_DEFAULT_MAX_EPISODE_STEPS = 27_000  # 30 minutes of Atari


def resolve(spec: ExperimentSpec) -> ExperimentSpec:
    """Each step may read the defaults that the steps before it filled in."""
    for step in (
        _name,
        _frame_stack,
        _network,
        _batch_size,
        _demonstration_share,
        _offline,
        _external,
        _replay_windows,
        _actor_priorities,
        _replay_sizes,
        _schedules,
        _reward_clip,
        _evaluation_period,
        _estimate_discount,
    ):
        spec = step(spec)
    return spec


def resolve_without_agent(spec: ExperimentSpec) -> ExperimentSpec:
    """Fills in only what no agent can change. The name stays, since clients may hold it."""
    return _offline(_name(spec))


def without_open_defaults(model: SpecModel, document: Any, keeps_fixed: bool = True) -> Any:
    """`model`'s document, less the defaults that the choice of an agent may still change.

    Those are the derived ones, and all in `agent` and `replay`.
    """
    for name, field in type(model).model_fields.items():
        key, value = field.alias or name, getattr(model, name)
        if key not in document:
            continue
        is_section = isinstance(value, SpecModel)
        is_fixed = keeps_fixed and (is_section or field.default_factory is None)
        if name not in model.model_fields_set and not is_fixed:
            del document[key]
        elif is_section:
            without_open_defaults(value, document[key], keeps_fixed and name not in _AGENT_SECTIONS)
    return document


def resolve_for_environment(
    spec: ExperimentSpec, environment: EnvironmentSpec, time_limit: int | None = None
) -> ExperimentSpec:
    """`time_limit` is the environment's own limit on an episode's steps, if it has one."""
    limit = evaluation_step_limit(spec, time_limit)
    return spec.replace(
        agent=spec.agent.with_environment_defaults(environment),
        evaluation=spec.evaluation.replace(max_episode_steps=limit),
    )


def evaluation_step_limit(spec: ExperimentSpec, time_limit: int | None) -> int:
    return spec.evaluation.max_episode_steps or time_limit or _DEFAULT_MAX_EPISODE_STEPS


def _name(spec: ExperimentSpec) -> ExperimentSpec:
    task = spec.env.source.rpartition(":")[2].replace("/", "-")  # a name in a URL has no slash
    task = task or ("external" if spec.env.external else "offline")
    return spec.with_defaults(name=f"{spec.agent.type}-{task}"[:MAX_NAME_LENGTH])


def _frame_stack(spec: ExperimentSpec) -> ExperimentSpec:
    is_atari = spec.env.preprocessing == "atari"
    frames = _ATARI_FRAME_STACK if is_atari else spec.agent.default_frame_stack
    return spec.replace(env=spec.env.with_defaults(frame_stack=frames))


def _network(spec: ExperimentSpec) -> ExperimentSpec:
    network = spec.agent.network.with_defaults(**spec.agent.default_network)
    if network.body == "residual":
        network = network.with_defaults(normalization="layer")
    if network.recurrent and not (network.recurrent.cell or network.recurrent.path):
        network = network.replace_at("recurrent.cell", "lstm")
    return spec.replace_at("agent.network", network)


def _batch_size(spec: ExperimentSpec) -> ExperimentSpec:
    agent, devices = spec.agent, spec.learner.devices
    is_recurrent = agent.network.recurrent is not None
    size = agent.default_recurrent_batch_size if is_recurrent else agent.default_batch_size
    rounded_up = -(-size // devices) * devices
    return spec.replace(agent=agent.with_defaults(batch_size=rounded_up))


def _demonstration_share(spec: ExperimentSpec) -> ExperimentSpec:
    if spec.data.demonstrations and spec.data.demonstration_share is None:
        return spec.replace_at("data.demonstration_share", spec.agent.default_demonstration_share)
    return spec


def _offline(spec: ExperimentSpec) -> ExperimentSpec:
    if not spec.data.offline:
        return spec
    return spec.replace(
        actors=spec.actors.with_defaults(count=0),
        replay=spec.replay.with_defaults(warmup_steps=0, samples_per_insert=None),
    )


def _external(spec: ExperimentSpec) -> ExperimentSpec:
    if not spec.env.external:
        return spec
    return spec.replace(actors=spec.actors.with_defaults(envs=_EXTERNAL_BATCH))


def _replay_windows(spec: ExperimentSpec) -> ExperimentSpec:
    replay = spec.replay.with_defaults(**spec.agent.default_replay)
    if spec.agent.network.recurrent:
        replay = replay.with_defaults(sequence_length=16)
        replay = replay.with_defaults(burn_in=replay.sequence_length // 4)
    return spec.replace(replay=replay)


def _actor_priorities(spec: ExperimentSpec) -> ExperimentSpec:
    is_on = spec.agent.default_actor_priorities and not checks.against_actor_priorities(spec)
    return spec.replace(replay=spec.replay.with_defaults(actor_priorities=is_on))


def _replay_sizes(spec: ExperimentSpec) -> ExperimentSpec:
    agent, replay = spec.agent, spec.replay
    steps_per_update = agent.default_env_steps_per_update * (4 if agent.network.recurrent else 1)
    ratio = spec.steps_per_batch / steps_per_update
    replay = replay.with_defaults(
        samples_per_insert=max(ratio, checks.min_samples_per_insert(spec)),
        warmup_steps=min(2000, replay.capacity, spec.stop.env_steps or 2000) // 2,
    )
    spec = spec.replace(replay=replay)
    needs = (checks.min_capacity_for_windows(spec), checks.min_capacity_for_queue(spec))
    capacity = min(max(replay.capacity, replay.warmup_steps, *needs), MAX_CAPACITY)
    return spec.replace(replay=replay.with_defaults(capacity=capacity))


def _schedules(spec: ExperimentSpec) -> ExperimentSpec:
    length = spec.run_length
    exponent = spec.replay.importance_exponent.with_defaults(over_env_steps=length.env_steps)
    return spec.replace(
        agent=spec.agent.with_run_defaults(length, spec.data),
        replay=spec.replay.replace(importance_exponent=exponent),
    )


def _reward_clip(spec: ExperimentSpec) -> ExperimentSpec:
    agent = spec.agent
    if spec.env.preprocessing == "atari" and agent.uses_rewards and not agent.rescales_values:
        return spec.replace(agent=agent.with_defaults(reward_clip=1.0))
    return spec


def _evaluation_period(spec: ExperimentSpec) -> ExperimentSpec:
    evaluation = spec.evaluation
    period = min(max(spec.run_length.env_steps // 20, 100), 25_000)
    if spec.data.offline:
        evaluation = evaluation.with_defaults(every_updates=period)
    elif evaluation.every_updates is None:
        evaluation = evaluation.with_defaults(every_env_steps=period)
    return spec.replace(evaluation=evaluation)


def _estimate_discount(spec: ExperimentSpec) -> ExperimentSpec:
    if not spec.has_only_logs or spec.evaluation.gamma is not None:
        return spec
    gamma = spec.agent.gamma if spec.agent.uses_rewards else _DEFAULT_ESTIMATE_DISCOUNT
    return spec.replace_at("evaluation.gamma", gamma)
