"""`validate`: what a run would find out before it trains."""

import os
import sys
from functools import partial
from typing import Any

from ruamel.yaml import YAML

from replayforge._api_schema.references import fill_references, read_spec, references_of
from replayforge._api_schema.spec import ExperimentSpec
from replayforge._api_schema.status import Role
from replayforge._cli import display
from replayforge._cli.connection import has_lasting_controller
from replayforge._cli.user_code import running_user_code
from replayforge._client import Client, Document
from replayforge._service.reconciler.memory import in_words
from replayforge._service.settings import Settings


def validate(document: Document, spec_only: bool, as_json: bool) -> None:
    spec = _resolve(document)
    with running_user_code():
        findings = {} if spec_only else _survey(spec)
    resolved = spec.model_dump(mode="json")
    if as_json:
        display.print_json({"name": spec.name, "spec": resolved} | findings)
        return
    YAML().dump(resolved, sys.stdout.buffer)  # as UTF-8, whatever the locale
    for line in _in_lines(spec, findings) if findings else []:
        print(f"# {display.printable(' '.join(line.split()))}".rstrip())


def _resolve(document: Document) -> ExperimentSpec:
    """Judges as `run` would: the allowed modules count only if a controller is serving."""
    if has_lasting_controller(settings := Settings.from_environment()):
        with Client() as client:
            stored = client.submit(document, dry_run=True)["spec"]
        ids = references_of(ExperimentSpec.model_validate(stored))
        spec, _ = read_spec(document)
    else:
        spec, ids = read_spec(document)
        if ids:
            from replayforge._service.controller import idle_context

            with idle_context(settings) as context:
                ids = context.store.resolve(ids)
    fill_references(spec, ids)
    return spec


def _survey(spec: ExperimentSpec) -> dict[str, Any]:
    from replayforge._exchange.messages import Noted
    from replayforge._workers.context import derive_seed
    from replayforge._workers.envs.build import make_env
    from replayforge._workers.replay.datasets import Datasets
    from replayforge._workers.survey import Survey

    # It needs no GPU, nor TensorFlow's complaint that there is none.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings: list[Noted] = []
    with make_env(spec.env) as env:
        survey = Survey(spec, env, partial(derive_seed, spec.seed, Role.PROBE), warnings.append)
        spaces = {"observations": str(env.observation_space), "actions": str(env.action_space)}
    return {
        "spaces": spaces | {"action_mask": survey.environment.mask_source},
        "weights": survey.rehearse(),
        "memory": survey.memory(Datasets()).model_dump(),
        "warnings": [note.model_dump(include={"reason", "message"}) for note in warnings],
    }


def _in_lines(spec: ExperimentSpec, findings: dict[str, Any]) -> list[str]:
    spaces, weights = findings["spaces"], findings["weights"]
    redis, learner, actor = (
        in_words(findings["memory"][f"{part}_bytes"]) for part in ("redis", "learner", "actor")
    )
    mask = f", masked through the {spaces['action_mask']}" if spaces["action_mask"] else ""
    parts = ", ".join(f"{name} {count:,}" for name, count in weights.items())
    return [
        "",
        f"Observations: {spaces['observations']}",
        f"Actions: {spaces['actions']}{mask}",
        f"Trained weights: {sum(weights.values()):,}" + f" ({parts})" * (len(weights) > 1),
        f"Memory: {redis} in Redis, {learner} in each learner, {actor} in each actor"
        + ", before any datasets" * bool(spec.data.ids()),
        *(f"Warning: {warning['message']}" for warning in findings["warnings"]),
    ]
