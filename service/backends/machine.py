"""The local queue's rule: what this machine's cores and GPUs can hold."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

import psutil

from replayforge._api_schema.spec import ExperimentSpec
from replayforge._service.backends.base import Admission
from replayforge._service.records import Record


def _cores_for(spec: ExperimentSpec) -> int:
    """The evaluator is mostly idle, and is not counted."""
    return spec.actors.count + spec.learner.replicas


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's bytes, or the lowest limit of the control groups that hold this process."""
    limits, mount = [psutil.virtual_memory().total], root / "sys/fs/cgroup"
    memberships = []
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if controllers and "memory" not in controllers.split(","):
            continue
        file = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # "max" is no limit
                limits.append(int((mount / controllers / folder / file).read_text()))
    return min(limits)


class Machine:
    def __init__(self, cores: int | None) -> None:
        self._cores = cores or _usable_cores()

    @cached_property
    def _gpus(self) -> list[str]:
        """As `CUDA_VISIBLE_DEVICES` names them."""
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        if listed is None and shutil.which("nvidia-smi"):
            query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
            result = subprocess.run(query, capture_output=True, text=True, timeout=30)
            listed = result.stdout if result.returncode == 0 else ""
        return [gpu for gpu in (listed or "").replace(",", " ").split() if gpu != "-1"]

    def admit(self, spec: ExperimentSpec, active: Sequence[Record]) -> Admission:
        gpus_wanted = spec.learner.replicas * spec.learner.gpus
        gpus = self._gpus if gpus_wanted else []
        if gpus_wanted > len(gpus):
            message = f"The learner needs {gpus_wanted} GPU(s), but this machine has {len(gpus)}."
            return Admission("refuse", "gpus_unavailable", message)
        free_gpus = [gpu for gpu in gpus if all(gpu not in other.gpus for other in active)]
        if gpus_wanted > len(free_gpus):
            message = f"Waits for {gpus_wanted} GPU(s); {len(free_gpus)} of {len(gpus)} are free."
            return Admission("wait", "waiting_for_gpus", message)
        cores_wanted = min(_cores_for(spec), self._cores)  # an idle machine takes any run
        free_cores = max(0, self._cores - sum(_cores_for(other.spec) for other in active))
        if cores_wanted > free_cores:
            message = f"Waits for {cores_wanted} core(s); {free_cores} of {self._cores} are free."
            return Admission("wait", "waiting_for_cores", message)
        return Admission("admit", gpus=tuple(free_gpus[:gpus_wanted]))
