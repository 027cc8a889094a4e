"""Which runs this machine's cores and GPUs can hold."""

import math
import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.sections import LearnerSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.admission import Admission, Verdict
from replayforge.system.cgroups import memory_limits, usable_cores

_QUERY_SECONDS = 30


class _Gpus(NamedTuple):
    names: list[str]  # as `CUDA_VISIBLE_DEVICES` takes them
    error: str = ""  # why the GPUs could not be listed


def _cores_for(spec: ExperimentSpec) -> int:
    """The evaluator is mostly idle, and is not counted."""
    return spec.actors.count + spec.learner.replicas * math.ceil(spec.learner.cpus or 1)


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's bytes, or the lowest limit of the control groups that hold this process."""
    return min([psutil.virtual_memory().total, *memory_limits(root)])


def _query_gpus() -> _Gpus:
    """Lists the newest GPUs first, so that an old card for the display is picked last."""
    query = ["nvidia-smi", "--query-gpu=uuid,compute_cap", "--format=csv,noheader"]
    try:
        result = subprocess.run(query, capture_output=True, text=True, timeout=_QUERY_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return _Gpus([], str(error))
    if result.returncode:
        output = (result.stdout + result.stderr).strip()
        return _Gpus([], output.partition("\n")[0] or f"exit code {result.returncode}")
    rows = [line.split(", ") for line in result.stdout.splitlines() if line.startswith("GPU-")]
    rows.sort(key=lambda row: -float(row[-1]) if row[-1][:1].isdecimal() else 0)  # or "[N/A]"
    return _Gpus([row[0] for row in rows])


class Machine:
    def __init__(self, cores: int | None) -> None:
        self._cores = cores or usable_cores()

    @cached_property
    def _gpus(self) -> _Gpus:
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        if listed is None and shutil.which("nvidia-smi"):
            return _query_gpus()
        return _Gpus([gpu for gpu in (listed or "").replace(",", " ").split() if gpu != "-1"])

    def admit(self, spec: ExperimentSpec, active: Sequence[Record]) -> Admission:
        admission = self.assign_gpus(spec.learner, active)
        cores_wanted = min(_cores_for(spec), self._cores)  # an idle machine takes any run
        free_cores = max(0, self._cores - sum(_cores_for(other.spec) for other in active))
        if admission.verdict == Verdict.ADMIT and cores_wanted > free_cores:
            message = f"Waits for {cores_wanted} core(s); {free_cores} of {self._cores} are free."
            return Admission(Verdict.WAIT, Reason.WAITING_FOR_CORES, message)
        return admission

    def assign_gpus(self, learner: LearnerSpec, active: Sequence[Record]) -> Admission:
        """A fixed number of GPUs waits for them. `auto` takes one for each replica, or none."""
        wanted = learner.replicas * learner.most_gpus
        gpus, error = self._gpus if wanted else _Gpus([])
        free = [gpu for gpu in gpus if all(gpu not in other.gpus for other in active)]
        if wanted <= len(free):
            return Admission(Verdict.ADMIT, gpus=tuple(free[:wanted]))
        if wanted <= len(gpus):
            shortage = f"{wanted} GPU(s); {len(free)} of {len(gpus)} are free."
            if learner.gpus == "auto":
                why = f"The learner needs {shortage} To wait for a GPU, set learner.gpus to 1."
                return Admission(Verdict.ADMIT, why_no_gpu=why)
            return Admission(Verdict.WAIT, Reason.WAITING_FOR_GPUS, f"Waits for {shortage}")
        cause = f"nvidia-smi fails: {error}" if error else f"this machine has {len(gpus)}."
        if learner.gpus == "auto":
            why = f"The learner needs one GPU for each of {wanted} replica(s), but {cause}"
            return Admission(Verdict.ADMIT, why_no_gpu=why if gpus or error else None)
        message = f"The learner needs {wanted} GPU(s), but {cause}"
        return Admission(Verdict.REFUSE, Reason.GPUS_UNAVAILABLE, message)
