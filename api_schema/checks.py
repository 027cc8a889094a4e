"""Refuses a resolved spec whose sections contradict each other, or would make a run hang.

A check within one section is a validator of that section's model.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from replayforge.api_schema.agents.support import check_support
from replayforge.api_schema.base import conflict

if TYPE_CHECKING:
    from replayforge.api_schema.spec import ExperimentSpec

_MAX_UPDATES_AHEAD = 128  # actors can be two compiled calls ahead of the learner


def check_env_source(spec: ExperimentSpec) -> None:
    """Refuses, before resolution, the settings that do not suit where the steps come from."""
    env, evaluation = spec.env, spec.evaluation
    if spec.has_only_logs and not spec.data.offline:
        if "env" not in spec.model_fields_set:
            raise conflict("env", "is required, unless data.offline is set")
        if env.observation_space or env.action_space:
            raise conflict("env.external", "must be true with declared spaces, or set data.offline")
        raise conflict("env.id", "is required, unless env.import names a class or a function")
    if not env.source:
        env.check_declared()
        why = "without a Python environment"
        evaluation.require_defaults(["env_kwargs"], why, "evaluation.")
        if spec.actors.vectorization not in ("auto", "sync"):
            raise conflict("actors.vectorization", f"has no effect {why}")
        if spec.replay.hindsight:
            raise conflict("replay.hindsight", "needs a Python environment's compute_reward")
    if env.external and spec.data.offline:
        raise conflict("env.external", "cannot be used with data.offline; see data.demonstrations")
    if not spec.has_only_logs:
        why = "where episodes can be played"
        evaluation.require_defaults(["held_out_steps", "gamma"], why, "evaluation.")
        return
    evaluation.require_defaults(["info", "metric"], "without an environment", "evaluation.")
    if spec.stop.mean_return is not None:
        raise conflict("stop.mean_return", "needs an environment: an estimate cannot confirm it")


def check(spec: ExperimentSpec) -> None:
    _check_reward_options(spec)
    spec.agent.check_data(spec.data)
    _check_demonstrations(spec)
    _check_reward_input(spec)
    _check_actors(spec)
    if spec.replay.actor_priorities and (obstacle := against_actor_priorities(spec)):
        raise conflict("replay.actor_priorities", obstacle)
    spec.agent.check_run_length(spec.run_length)
    check_support(spec)
    spec.agent.check_network()
    _check_batches(spec)
    _check_progress(spec)
    _check_queue(spec)


def against_actor_priorities(spec: ExperimentSpec) -> str | None:
    """Why this run's actors cannot give first priorities, if so."""
    if not spec.agent.has_q_learning_error:
        return "needs dqn or one of its presets, with no agent.distribution"
    if spec.replay.hindsight:
        return "cannot be used with replay.hindsight: actors value only the real goal"
    if spec.data.offline:
        return "has no effect with data.offline"
    return None if spec.replay.priority_exponent else "has no effect without priority_exponent"


def min_capacity_for_windows(spec: ExperimentSpec) -> int:
    """With less, a window's first step could be evicted before its last step arrives."""
    replay = spec.replay
    window = spec.env.frame_stack + replay.burn_in + replay.sequence_length + spec.agent.n_step
    return 2 * spec.actors.count * spec.actors.envs * window


def min_samples_per_insert(spec: ExperimentSpec) -> float:
    """An agent that reads each step once must drain its queue faster than actors fill it."""
    return 2.0 * spec.replay.sequence_length if spec.agent.reads_each_step_once else 0.0


def min_capacity_for_queue(spec: ExperimentSpec) -> int:
    """Half of replay holds the longest queue of unread steps. The rest covers a restart."""
    ratio = spec.replay.samples_per_insert
    if not (spec.agent.reads_each_step_once and ratio):
        return 0
    steps_ahead = math.ceil(_MAX_UPDATES_AHEAD * spec.steps_per_batch / ratio)
    return 2 * (spec.replay.warmup_steps + steps_ahead)


def _check_reward_options(spec: ExperimentSpec) -> None:
    agent = spec.agent
    if not agent.uses_rewards:
        why = f"since {agent.type} does not use rewards"
        if agent.reward_scale not in ("auto", 1):
            raise conflict("agent.reward_scale", f"has no effect {why}")
        agent.require_defaults(["reward_clip"], why, "agent.")


def _check_demonstrations(spec: ExperimentSpec) -> None:
    data, min_batch_size = spec.data, 2 * spec.learner.replicas
    if data.demonstrations and spec.agent.batch_size < min_batch_size:
        raise conflict(
            "agent.batch_size",
            f"must be at least {min_batch_size}, so that each learner replica's batch has room "
            "for both demonstrations and replay",
        )
    if data.demonstration_share and not data.demonstrations:
        raise conflict("data.demonstration_share", "has no effect without data.demonstrations")


def _check_reward_input(spec: ExperimentSpec) -> None:
    agent, recurrent = spec.agent, spec.agent.network.recurrent
    if recurrent and recurrent.sees_reward and not agent.uses_rewards:
        raise conflict(
            "agent.network.recurrent.sees_reward",
            f"must be false, since {agent.type} does not use rewards",
        )


def _check_actors(spec: ExperimentSpec) -> None:
    if not spec.data.offline:
        if not spec.actors.count:
            raise conflict("actors.count", "must be at least 1, unless data.offline is set")
        return
    online_settings = {
        "actors.count": spec.actors.count,
        "env.end_on_life_loss": spec.env.end_on_life_loss,
        "replay.warmup_steps": spec.replay.warmup_steps,
        "replay.samples_per_insert": spec.replay.samples_per_insert,
        "evaluation.every_env_steps": spec.evaluation.every_env_steps,
        "stop.env_steps": spec.stop.env_steps,
    }
    for field, value in online_settings.items():
        if value:
            raise conflict(
                field,
                "cannot be used with data.offline: an offline run collects no steps, and counts "
                "its progress in updates",
            )


def _check_batches(spec: ExperimentSpec) -> None:
    agent, replay, devices = spec.agent, spec.replay, spec.learner.devices
    if replay.burn_in and not agent.network.recurrent:
        raise conflict("replay.burn_in", "has no effect without agent.network.recurrent")
    if agent.network.recurrent and replay.sequence_length == 1:
        raise conflict(
            "replay.sequence_length",
            "a recurrent network cannot learn to remember from sequences of 1 step; raise the "
            "length or leave it out",
        )
    if agent.batch_size % devices:
        raise conflict(
            "agent.batch_size",
            f"{agent.batch_size} does not divide evenly among the learner's {devices} devices",
        )


def _check_progress(spec: ExperimentSpec) -> None:
    replay, stop, evaluation = spec.replay, spec.stop, spec.evaluation
    is_evaluated = evaluation.every_env_steps or evaluation.every_updates
    if stop.mean_return is not None and not is_evaluated:
        raise conflict(
            "stop.mean_return",
            "could never be met without evaluation.every_env_steps or evaluation.every_updates",
        )
    if replay.warmup_steps > replay.capacity:
        raise conflict(
            "replay.warmup_steps",
            f"{replay.warmup_steps} steps do not fit in replay.capacity ({replay.capacity})",
        )
    if stop.env_steps is not None and replay.warmup_steps >= stop.env_steps:
        raise conflict(
            "replay.warmup_steps",
            f"{replay.warmup_steps} uses up stop.env_steps ({stop.env_steps}), so nothing would "
            "train",
        )
    if replay.capacity < (minimum := min_capacity_for_windows(spec)):
        raise conflict(
            "replay.capacity",
            f"must be at least {minimum}, to hold two training sequences from each of the "
            f"{spec.actors.count * spec.actors.envs} environments",
        )


def _check_queue(spec: ExperimentSpec) -> None:
    replay, why = spec.replay, f"since {spec.agent.type} has to read every step"
    if (replay.samples_per_insert or 0) < (minimum := min_samples_per_insert(spec)):
        raise conflict("replay.samples_per_insert", f"must be at least {minimum:g}, {why}")
    if replay.capacity < (minimum := min_capacity_for_queue(spec)):
        raise conflict("replay.capacity", f"must be at least {minimum}, {why}")
