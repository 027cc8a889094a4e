"""The Job that runs a group of workers, and the Service through which replicas find each other."""

import copy
import json
import math
import re
from collections.abc import Sequence

from replayforge.api_schema.sections import ResourcesSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes.cluster import Object
from replayforge.service.lifecycle.records import Record

CONTAINER = "worker"
TEMPLATE_LABEL = "replayforge.io/template"  # tells the installations in a namespace apart
JOB_LABEL = "batch.kubernetes.io/job-name"
INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
GPUS_ANNOTATION = "replayforge.io/has-gpus"  # "true" on a PodTemplate whose nodes have some
_INDEX = "JOB_COMPLETION_INDEX"
_FIRST_PORT = 2222  # a port for each replica, so that replicas can share a host's network
_JOB_NAME = re.compile(rf"rf-(\w+)-({'|'.join(Role)})(?:-(\d+))?-try(\d+)")
_GIB = 2**30
_CPU_REQUESTS = {Role.PROBE: 0.1, Role.ACTOR: 0.5, Role.LEARNER: 1, Role.EVALUATOR: 0.1}
_UNCLAIMED_JOB_SECONDS = 24 * 3600  # for a Job that ends with no controller left to remove it


def job_name(first: WorkerId) -> str:
    """A Job runs one attempt of consecutive ranks, and is named after the first."""
    name = first.role if first.role == Role.LEARNER else first.name
    return f"rf-{first.experiment_id}-{name}-try{first.attempt}"


def first_worker(name: str) -> WorkerId | None:
    """The inverse of `job_name`."""
    found = _JOB_NAME.fullmatch(name)
    return WorkerId(found[1], Role(found[2]), int(found[3] or 0), int(found[4])) if found else None


def are_replicas(workers: Sequence[WorkerId]) -> bool:
    return len(workers) > 1 and workers[0].role == Role.LEARNER


def placement(record: Record, role: Role) -> ResourcesSpec:
    """The probe and the evaluator run the environment, so they go where the actors go."""
    return record.spec.learner if role == Role.LEARNER else record.spec.actors


def job(
    record: Record,
    workers: Sequence[WorkerId],
    template: Object,
    owner: Object,
    grace_seconds: float,
) -> Object:
    """`template` is the PodTemplate of the workers' profile, and `owner` the default one."""
    first, name = workers[0], job_name(workers[0])
    pod = copy.deepcopy(template["template"])
    metadata = pod.setdefault("metadata", {})
    metadata["labels"] = labels = metadata.get("labels", {}) | {
        TEMPLATE_LABEL: owner["metadata"]["name"],
        "replayforge.io/experiment": record.id,
        "replayforge.io/role": first.role,
    }
    pod["spec"] |= {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # a Service's variables could pass for our settings
        "terminationGracePeriodSeconds": math.ceil(grace_seconds),
    }
    if are_replicas(workers):
        pod["spec"]["subdomain"] = name
    container = next(c for c in pod["spec"]["containers"] if c["name"] == CONTAINER)
    gpus = _gpus(record, template) if first.role == Role.LEARNER else 0
    variables = _variables(record, workers, gpus, owner["metadata"]["namespace"])
    container |= {
        "image": record.spec.image or container["image"],
        "command": ["python"],
        "args": first.arguments(rank=f"{first.rank}+$({_INDEX})" if len(workers) > 1 else None),
        "env": [*container.get("env", []), *variables],
        "resources": _resources(record, first.role, gpus, container.get("resources", {})),
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": labels,
            "annotations": metadata.get("annotations", {})
            | {"replayforge.io/name": record.spec.name},
            "ownerReferences": [_reference(owner)],
        },
        "spec": {
            "completionMode": "Indexed",
            "completions": len(workers),
            "parallelism": len(workers),
            **_failure_policy(workers),
            "ttlSecondsAfterFinished": _UNCLAIMED_JOB_SECONDS,
            "template": pod,
        },
    }


def service(stored_job: Object) -> Object:
    """A headless Service, which gives each Pod of the Job a DNS name and goes with the Job."""
    metadata = stored_job["metadata"]
    owner = _reference({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata})
    return {
        "metadata": {
            "name": metadata["name"],
            "labels": metadata["labels"],
            "ownerReferences": [owner],
        },
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {JOB_LABEL: metadata["name"]},
        },
    }


def _failure_policy(workers: Sequence[WorkerId]) -> Object:
    """The Job replaces no Pod, since the reconciler restarts workers. An actor fails alone."""
    fails_alone = len(workers) > 1 and not are_replicas(workers)
    evicted = {
        "action": "FailIndex" if fails_alone else "FailJob",  # a failed Job remembers why
        "onPodConditions": [{"type": "DisruptionTarget"}],
    }
    limit = "backoffLimitPerIndex" if fails_alone else "backoffLimit"
    return {limit: 0, "podFailurePolicy": {"rules": [evicted]}}


def _gpus(record: Record, template: Object) -> int:
    """GPUs for each learner replica. `auto` asks for one only if the template's nodes have any."""
    wanted = record.spec.learner.gpus
    if wanted != "auto":
        return wanted
    has_gpus = template["metadata"].get("annotations", {}).get(GPUS_ANNOTATION) == "true"
    return int(has_gpus and not record.why_no_gpu)


def _variables(
    record: Record, workers: Sequence[WorkerId], gpus: int, namespace: str
) -> list[Object]:
    values = {"PYTHONUNBUFFERED": "1"}
    if not gpus:
        # A CUDA image on a GPU node would otherwise see devices that it was not given.
        values |= {"CUDA_VISIBLE_DEVICES": "", "NVIDIA_VISIBLE_DEVICES": "void"}
    elif record.spec.learner.gpus == "auto":
        values["CUDA_VISIBLE_DEVICES"] = "0"  # tells the learner that it should find one
    if are_replicas(workers):
        name = job_name(workers[0])
        addresses = [
            f"{name}-{worker.rank}.{name}.{namespace}.svc:{_FIRST_PORT + worker.rank}"
            for worker in workers
        ]
        cluster, task = json.dumps({"worker": addresses}), f'"type": "worker", "index": $({_INDEX})'
        values["TF_CONFIG"] = f'{{"cluster": {cluster}, "task": {{{task}}}}}'
    # Kubernetes sets the index too, but after the other variables, which then cannot refer to it.
    index = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX_ANNOTATION}']"}}
    return [
        {"name": _INDEX, "valueFrom": index},
        *({"name": name, "value": value} for name, value in values.items()),
    ]


def _resources(record: Record, role: Role, gpus: int, others: Object) -> Object:
    """The CPU has no limit unless the spec sets one, since a throttled worker slows the run."""
    asked = placement(record, role)
    if role == Role.PROBE or record.memory is None:
        estimate, limit = _GIB // 4, (4 + 8 * len(record.spec.data.ids())) * _GIB  # loads datasets
    elif role == Role.LEARNER:  # the estimate leaves out CUDA
        estimate = record.memory.learner_bytes + gpus * _GIB
        limit = 2 * estimate + (2 + 2 * gpus) * _GIB
    else:
        memory = record.memory
        estimate = memory.actor_bytes if role == Role.ACTOR else memory.for_evaluator
        limit = 2 * estimate + _GIB
    requests = {
        "cpu": f"{math.ceil(1000 * (asked.cpus or _CPU_REQUESTS[role]))}m",
        "memory": _mebibytes(asked.memory or estimate),
    }
    limits = {"memory": _mebibytes(asked.memory or limit)}
    if asked.cpus:
        limits["cpu"] = requests["cpu"]
    if gpus:
        requests["nvidia.com/gpu"] = limits["nvidia.com/gpu"] = str(gpus)
    return others | {
        "requests": others.get("requests", {}) | requests,
        "limits": others.get("limits", {}) | limits,
    }


def _mebibytes(count: int) -> str:
    return f"{math.ceil(count / 2**20)}Mi"


def _reference(owner: Object) -> Object:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity}
