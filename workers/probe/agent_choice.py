"""Picks an agent for a spec that names none, and puts that choice into the spec."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zipfile import BadZipFile

from replayforge.api_schema.agents import auto
from replayforge.api_schema.environment import EnvironmentSpec
from replayforge.api_schema.fine_tuning import following, with_gentle_exploration
from replayforge.api_schema.parsing.problems import InvalidInput, validate
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.datasets.stored import StoredDataset, UnreadableDataset
from replayforge.policy import archive
from replayforge.protocol.artifacts import MANIFEST, Artifacts
from replayforge.workers.offline.survey import has_rewards
from replayforge.workers.runtime.errors import EnvironmentMismatch

_LAYER_SETTINGS = {"hidden", "body", "normalization"}


def choose_agent(
    spec: ExperimentSpec, surveyed: auto.Task, artifacts_url: str
) -> tuple[ExperimentSpec, str]:
    """The spec as if its author had named the agent, and a message that says why."""
    task = surveyed._replace(
        is_recurrent=spec.agent.network.recurrent is not None,
        devices=spec.learner.devices,
        has_own_layers=bool(_LAYER_SETTINGS & spec.agent.network.model_fields_set),
        max_warmup_steps=_max_warmup_steps(spec),
        has_rewards=_has_rewards(spec, artifacts_url),
    )
    settings, reason = auto.pick(task)
    given = spec.model_dump(mode="json")
    given["agent"].pop("type", None)
    picked = f"Picked {settings['agent']['type']}, since {reason}"
    chosen = _validated(_merged(settings, given), picked)
    if "learning_rate" in settings["agent"].keys() - given["agent"]:  # it falls, as a default does
        settings["agent"]["final_learning_rate"] = chosen.agent.steadying_rate(chosen.run_length)
        chosen = _validated(_merged(settings, given), picked)
    added = ", ".join(x for x in _added(settings, given) if not x.startswith("agent.type="))
    return chosen, f"{picked}. {_describe_episodes(spec, task)}." + f" Settings: {added}." * bool(
        added
    )


def follow_source(spec: ExperimentSpec, artifacts_url: str) -> tuple[ExperimentSpec, str]:
    """Takes the agent of `initial_weights`, whose source had none yet when this was submitted.

    The spec still awaits an agent if the source has no policy, or its agent lacks data here.
    """
    source, _ = source_policy(spec, artifacts_url)
    if source is None:
        return spec, ""
    # Only the submitted spec's modules have passed the allow-list, but `code` may import anything.
    needed = {path.partition(":")[0] for path in source.agent.import_paths().values()}
    if not (spec.code or needed.issubset(spec.imported_modules().values())):
        return spec, ""
    given = spec.model_dump(mode="json") | {"stop": spec.stop.model_dump(exclude_none=True)}
    followed = following(given, source)
    agent = followed["agent"].get("type", source.agent.type)
    picked = f"Picked {agent}, since the initial weights are from {source.agent.type}"
    return _validated(followed, picked), f"{picked}."


def source_policy(
    spec: ExperimentSpec, artifacts_url: str
) -> tuple[ExperimentSpec, EnvironmentSpec] | tuple[None, None]:
    """The spec and the spaces of the experiment that `initial_weights` names."""
    if spec.initial_weights:
        artifacts = Artifacts(artifacts_url, spec.initial_weights.experiment)
        for name in (artifacts.policy("latest"), artifacts.policy("best")):
            with suppress(FileNotFoundError, BadZipFile):
                files = artifacts.files(name)
                manifest = archive.PolicyManifest.model_validate_json(files[MANIFEST])
                return ExperimentSpec.model_validate_json(files[archive.SPEC]), manifest.environment
    return None, None


def _validated(document: dict[str, Any], picked: str) -> ExperimentSpec:
    try:
        return with_gentle_exploration(validate(ExperimentSpec, document))
    except InvalidInput as error:
        raise EnvironmentMismatch(
            f"{picked}, but the spec does not suit it. Change it, or set agent.type:\n{error}"
        ) from None


def _has_rewards(spec: ExperimentSpec, artifacts_url: str) -> bool:
    if spec.data.offline:
        with suppress(UnreadableDataset):  # the check of the datasets reports it
            return has_rewards(StoredDataset(artifacts_url, spec.data.offline).manifest().summary)
    return True


def _max_warmup_steps(spec: ExperimentSpec) -> int | None:
    if not (spec.stop.env_steps or spec.stop.updates):
        return None
    return min(spec.run_length.env_steps // 10, spec.replay.capacity // 2)


def _merged(defaults: Any, given: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(given, dict)):
        return given
    return defaults | {key: _merged(defaults.get(key), value) for key, value in given.items()}


def _added(settings: dict[str, Any], given: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Each setting that the user left out, as `--set` takes it."""
    for key, value in settings.items():
        if isinstance(value, dict) and value and isinstance(inner := given.get(key, {}), dict):
            yield from _added(value, inner, f"{prefix}{key}.")
        elif key not in given:
            yield f"{prefix}{key}={value if isinstance(value, str) else json.dumps(value)}"


def _describe_episodes(spec: ExperimentSpec, task: auto.Task) -> str:
    kind = "Logged" if spec.has_only_logs else "Random"
    if task.episode_steps is None:
        return (
            "env.max_episode_steps is not set"
            if spec.env.external
            else "No random episode was seen to end"
        )
    subject = "Episodes last" if task.has_time_limit else f"{kind} episodes lasted"
    return f"{subject} up to {task.episode_steps:,} step(s)"
