"""The conditions that `evaluate` scores a policy in: its own, with the `--set` overrides."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import gymnasium

from replayforge.api_schema.base import SpecModel
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.parsing.problems import invalid, validate
from replayforge.api_schema.resolution import resolve_for_environment
from replayforge.api_schema.sections import EnvSpec, EvaluationSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.cli.specs import apply_overrides
from replayforge.workers.envs.build import make_env, time_limit
from replayforge.workers.runtime.errors import EnvironmentUnavailable

_ENV_KEYS = ("kwargs", "id", "import", "wrappers", "max_episode_steps")
_SOURCE_KEYS = {"id", "import", "external", "max_open_episodes", "silence_seconds"}
_SOURCE_KEYS |= {"observation_space", "action_space"}
_EVALUATION_KEYS = ("info", "metric", "direction", "max_episode_steps", "env_kwargs")
_SETTABLE = [f"env.{key}" for key in _ENV_KEYS] + [f"evaluation.{key}" for key in _EVALUATION_KEYS]


class _Sections(SpecModel):
    env: EnvSpec
    evaluation: EvaluationSpec


def split_code(overrides: Sequence[str]) -> tuple[Path | None, list[str]]:
    """The folder that `--set code=` gives, and the other overrides."""
    folders = [Path(x.partition("=")[2]) for x in overrides if x.startswith("code=")]
    return folders[-1] if folders else None, [x for x in overrides if not x.startswith("code=")]


def with_overrides(spec: ExperimentSpec, overrides: Sequence[str]) -> ExperimentSpec:
    """The spec whose `env` is the one to score in. An override wins over held-out `env_kwargs`."""
    held_out = _Sections(
        env=spec.evaluation.env_from(spec.env), evaluation=spec.evaluation.replace(env_kwargs={})
    )
    document, keys = held_out.model_dump(mode="json"), _keys(overrides)
    if keys & {"env.id", "env.import"}:
        document["env"] = {key: x for key, x in document["env"].items() if key not in _SOURCE_KEYS}
    document = apply_overrides(document, overrides)
    if refused := keys.difference(_SETTABLE):
        raise invalid(min(refused), f"cannot be set here; choose from {', '.join(_SETTABLE)}")
    env, evaluation = (section for _, section in validate(_Sections, document))
    return spec.replace(env=evaluation.env_from(env), evaluation=evaluation)


def episode_limit(
    trained: ExperimentSpec,
    environment: EnvironmentSpec,
    overrides: Sequence[str],
    env: gymnasium.Env,
) -> int | None:
    """A new `evaluation.max_episode_steps`, if the run's only repeated a time limit that `env`
    has outgrown. A limit of the user's own stays."""

    def default_for(env: gymnasium.Env) -> int:
        open_ended = trained.replace_at("evaluation.max_episode_steps", None)
        resolved = resolve_for_environment(open_ended, environment, time_limit(env))
        return resolved.evaluation.max_episode_steps or 0

    stored, limit = trained.evaluation.max_episode_steps, default_for(env)
    if not stored or limit <= stored or "evaluation.max_episode_steps" in _keys(overrides):
        return None
    with suppress(EnvironmentUnavailable), make_env(trained.env) as original:
        if default_for(original) != stored:
            return None
    return limit


def _keys(overrides: Sequence[str]) -> set[str]:
    """The section and the key that each override changes."""
    return {".".join(x.partition("=")[0].strip().split(".")[:2]) for x in overrides}
