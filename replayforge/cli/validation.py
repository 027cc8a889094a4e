"""`validate`: makes the checks that a run makes before training, and reports the findings."""

import os
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replayforge.api_schema.datasets import DatasetSummary
from replayforge.api_schema.parsing.writing import as_yaml
from replayforge.api_schema.references import read_spec, references_of, with_references
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.cli import code_upload, display, local_code, spec_folder
from replayforge.cli.connection import find_spec, has_serving_controller
from replayforge.cli.user_code import load_tensorflow_quietly, running_user_code
from replayforge.client import Client, Document, send_code
from replayforge.protocol.code_zip import CodeZip
from replayforge.service.api.allowed_modules import check_modules
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.machine import usable_memory
from replayforge.service.scheduler.memory import MemoryCapacity, check_fit, format_bytes
from replayforge.service.settings import Settings

if TYPE_CHECKING:
    from replayforge.workers.probe.preflight import Preflight

_FILES_ELSEWHERE = "their files are not in this machine's data folder or REPLAYFORGE_ARTIFACTS_URL"
_SERVED_ELSEWHERE = (
    "whether the serving controller's workers can import your code. They do not look beside the "
    "spec, so give the folder as `code`, or start the controller with PYTHONPATH={}"
)


def validate(
    document: Document,
    spec_only: bool,
    as_json: bool,
    show_spec: bool = False,
    folder: Path = Path(),
) -> None:
    """`folder` holds the spec file."""
    settings = Settings.from_environment()
    code, given_code = None, document.get("code", "")
    if code_upload.names_folder(given_code):
        code = code_upload.pack(settings, folder, given_code)
        document = document | {"code": code.id}
    spec = _resolve(document, settings, code)
    modules = spec.imported_modules()
    findings: dict[str, Any] = {}
    # Without the dataset's files, a run that has no environment has no spaces to check.
    runs_code = not (spec_only or (spec.has_only_logs and _are_datasets_elsewhere(spec, settings)))
    if runs_code and spec.code:
        code = code or local_code.fetch_trusted(settings, spec.code)
    if code:
        check_modules(modules, allowed=list(modules.values()), uploaded=code.modules())
    if runs_code:
        beside = spec_folder.needed_by([spec], folder.absolute())
        with running_user_code(local_code.unpacked(code, modules.values()) if code else beside):
            spec, findings = _run_checks(spec, settings)
        if beside and has_serving_controller(settings):
            findings["not_checked"].append(_SERVED_ELSEWHERE.format(beside))
    resolved = spec.model_dump(mode="json")
    if as_json:
        display.print_json({"name": spec.name, "spec": resolved} | findings)
        return
    prints_yaml = show_spec or spec_only
    prefix = "# " if prints_yaml else ""  # as comments, so that the output is itself a spec file
    for line in _report(spec, findings):
        print(prefix + display.printable(" ".join(line.split())), flush=True)
    if prints_yaml:
        if code:  # a folder's id would name nothing, since it is not uploaded
            resolved["code"] = given_code
        sys.stdout.buffer.write(as_yaml(resolved).encode())  # as UTF-8, whatever the locale


def _resolve(document: Document, settings: Settings, code: CodeZip | None) -> ExperimentSpec:
    """As with `run`, what the operator allows applies only if a controller is serving."""
    if has_serving_controller(settings):
        with Client() as client:
            stand_in = {"code": send_code(client, code.outline())["id"]} if code else {}
            stored = client.submit(document | stand_in, dry_run=True)["spec"]
        ids = references_of(ExperimentSpec.model_validate(stored))
        spec, _ = read_spec(document, find_spec)
    else:
        spec, ids = read_spec(document, find_spec)
        if ids:
            from replayforge.service.controller import idle_context

            with idle_context(settings) as context:
                ids = context.store.resolve(ids)
    return with_references(spec, ids)


def _run_checks(spec: ExperimentSpec, settings: Settings) -> tuple[ExperimentSpec, dict[str, Any]]:
    """Returns the spec with the defaults that the probe fills in, and the findings."""
    from replayforge.protocol.messages import EventReport
    from replayforge.workers.probe.preflight import Preflight
    from replayforge.workers.runtime.context import derive_seed

    # The checks need no GPU. Hide any, and silence TensorFlow's warning that it found none.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    warnings: list[EventReport] = []
    url = settings.artifacts_location
    with closing(Preflight(spec, warnings.append, artifacts_url=url)) as preflight:
        why_this_agent = preflight.choose_agent()
        environment = preflight.check_env(partial(derive_seed, spec.seed, Role.PROBE))
        observations, actions = map(str, preflight.source.spaces())
        spaces = {"observations": observations, "actions": actions}
    spec = preflight.spec
    unchecked = _check_datasets(preflight, spec, settings)
    unchecked += _check_networks(preflight, spec, settings)
    return preflight.spec, {
        "agent_choice": why_this_agent,
        "spaces": spaces | {"action_mask": environment.mask_source},
        "weights": {name: x.trained for name, x in preflight.networks.items() if x.trained},
        "memory": preflight.memory().model_dump(),
        "warnings": [note.model_dump(include={"reason", "message"}) for note in warnings],
        "not_checked": unchecked,
    }


def _check_datasets(preflight: "Preflight", spec: ExperimentSpec, settings: Settings) -> list[str]:
    """Returns a description of each check that could not be made here."""
    if _are_datasets_elsewhere(spec, settings):
        ids = spec.data.ids()
        with Client() as client:
            summaries = {id_: DatasetSummary(**client.get_dataset(id_)) for id_ in ids.values()}
        preflight.check_dataset_shapes(summaries)
        return [f"the datasets' values and memory, because {_FILES_ELSEWHERE}"]
    preflight.check_datasets()
    return []


def _are_datasets_elsewhere(spec: ExperimentSpec, settings: Settings) -> bool:
    from replayforge.datasets.stored import StoredDataset

    stored = (StoredDataset(settings.artifacts_location, id_) for id_ in spec.data.ids().values())
    return has_serving_controller(settings) and not all(dataset.exists() for dataset in stored)


def _check_networks(preflight: "Preflight", spec: ExperimentSpec, settings: Settings) -> list[str]:
    """Builds the networks, and refuses a run too large for memory. Returns the skipped checks."""
    from replayforge.protocol.artifacts import Artifacts
    from replayforge.workers.probe.preflight import NetworkTooLarge

    machine_bytes = settings.memory_bytes or usable_memory()
    if settings.memory_bytes or not (settings.url or settings.backend == "kubernetes"):
        room = MemoryCapacity(machine_bytes=machine_bytes, hosts_redis=not settings.redis_url)
        _require_fit(preflight, spec, room)
        load_tensorflow_quietly()
        is_built = preflight.build_networks(machine_bytes)
        _require_fit(preflight, spec, room)  # again, now that the user's layers are measured
        has_other_redis = settings.url or settings.redis_url
        unchecked = ["whether the run fits Redis's maxmemory"] if has_other_redis else []
    else:
        is_built, unchecked = False, ["whether the run fits the memory of the workers and of Redis"]
        load_tensorflow_quietly()
        with suppress(NetworkTooLarge):
            is_built = preflight.build_networks(machine_bytes)
    if not is_built:
        return [*unchecked, "the networks and initial_weights: they are too large to build here"]
    if source := spec.initial_weights:
        url = settings.artifacts_location
        if has_serving_controller(settings) and not Artifacts(url, source.experiment).checkpoints():
            return [*unchecked, f"initial_weights: {_FILES_ELSEWHERE}"]
        preflight.check_initial_weights()
    return unchecked


def _require_fit(preflight: "Preflight", spec: ExperimentSpec, room: MemoryCapacity) -> None:
    record = Record(spec=spec, memory=preflight.memory(), replicas=spec.learner.replicas)
    if misfit := check_fit(record, room):
        raise ValueError(misfit.message)


def _report(spec: ExperimentSpec, findings: dict[str, Any]) -> list[str]:
    verdict = f"The spec is valid: {spec.agent.type} on {spec.env.label}"
    if not findings:
        return [verdict, "Not checked: the environment, the networks and the datasets"]
    spaces, weights = findings["spaces"], findings["weights"]
    memory = {
        name.removesuffix("_bytes"): format_bytes(x) for name, x in findings["memory"].items()
    }
    source = {"optional": "steps that give a mask"}.get(
        spaces["action_mask"], spaces["action_mask"]
    )
    mask = f", masked through the {source}" if source else ""
    parts = ", ".join(f"{name} {count:,}" for name, count in weights.items())
    return [
        verdict,
        *filter(None, [findings["agent_choice"]]),
        f"Observations: {spaces['observations']}",
        f"Actions: {spaces['actions']}{mask}",
        f"Trained weights: {sum(weights.values()):,}" + f" ({parts})" * (len(weights) > 1),
        f"Memory: {memory['redis']} in Redis, {memory['learner']} in each learner, "
        f"{memory['actor']} in each actor, {memory['evaluator']} in the evaluator",
        *(f"Warning: {warning['message']}" for warning in findings["warnings"]),
        *(f"Not checked: {what}" for what in findings["not_checked"]),
    ]
