"""Workers as detached processes on the controller's machine."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from replayforge.api_schema.parsing.problems import Fault
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.host.private_files import write_private
from replayforge.service.host.processes import ProcessRef, spawn
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.admission import Admission
from replayforge.service.scheduler.machine import Machine
from replayforge.service.settings import PREFIX, Settings
from replayforge.system import code_folder, network_namespace, node_folder

_HIDDEN_VARIABLES = {f"{PREFIX}TOKEN", f"{PREFIX}DATABASE_URL", "TF_CONFIG"}
_LOG_FLUSH_SECONDS = 1.0


class _Child(NamedTuple):
    worker: subprocess.Popen[bytes]
    log_keeper: subprocess.Popen[bytes]


class LocalBackend:
    is_local = True

    def __init__(self, settings: Settings, redis_url: str) -> None:
        self._machine = Machine(settings.cores)
        self._files = WorkerFiles(settings.data_dir)
        self._environment = {
            k: v for k, v in os.environ.items() if k.upper() not in _HIDDEN_VARIABLES
        } | {
            f"{PREFIX}REDIS_URL": redis_url,
            f"{PREFIX}ARTIFACTS_URL": settings.artifacts_location,
            "CUDA_VISIBLE_DEVICES": "",
            "PYTHONUNBUFFERED": "1",
        }
        self._max_log_bytes = settings.max_log_bytes
        self._children: dict[WorkerId, _Child] = {}
        self._groups: dict[WorkerId, int] = {}  # the process group of each worker seen alive
        self._told_to_stop: set[WorkerId] = set()

    def check(self, spec: ExperimentSpec) -> list[Fault]:
        return []

    def admit(self, record: Record, active: Sequence[Record]) -> Admission:
        return self._machine.admit(record.spec, active)

    def launch(self, record: Record, workers: Sequence[WorkerId]) -> None:
        for worker in workers:
            if worker.role != Role.LEARNER:
                self._start(worker, {})
        replicas = [worker for worker in workers if worker.role == Role.LEARNER]
        with ExitStack() as stack:
            shared: dict[str, str] = {}
            namespace: list[int] = []
            if len(replicas) > 1:
                try:
                    namespace = stack.enter_context(network_namespace.create())
                    shared[network_namespace.VARIABLE] = ",".join(map(str, namespace))
                except network_namespace.NamespaceRefused as refusal:
                    shared[network_namespace.REFUSAL_VARIABLE] = str(refusal)
            for worker, variables in zip(
                replicas, _replica_variables(record, replicas), strict=True
            ):
                self._start(worker, shared | variables, namespace)

    def observe_all(self, workers: Sequence[WorkerId]) -> dict[str, WorkerObservation]:
        return {worker.name: self.observe(worker) for worker in workers}

    def observe(self, worker: WorkerId) -> WorkerObservation:
        child = self._children.get(worker)
        if child and child.worker.poll() is None:
            return WorkerObservation(is_alive=True, pid=child.worker.pid)
        if process := self._find(worker):
            self._groups[worker] = process.pid
            return WorkerObservation(is_alive=True, pid=process.pid)
        self._told_to_stop.discard(worker)
        if group := self._groups.pop(worker, None):
            _kill_group(group)  # ends whatever the worker's environments started
            node_folder.remove_unused()  # which a killed worker leaves
        how, code = "ended", None
        if child:
            del self._children[worker]
            with suppress(subprocess.TimeoutExpired):
                child.log_keeper.wait(_LOG_FLUSH_SECONDS)
            code = child.worker.returncode
            how = _describe_exit(code)
        line = self._files.last_line(worker)
        return WorkerObservation(
            is_alive=False,
            exit_description=f"{how}; last output: {line}" if line else how,
            was_asked_to_stop=code == -signal.SIGTERM,  # signalled before it had a handler
        )

    def stop(self, worker: WorkerId, force: bool) -> None:
        process = self._find(worker)
        if process and force:
            _kill_group(process.pid)
        elif process and worker not in self._told_to_stop:
            self._told_to_stop.add(worker)
            process.signal(signal.SIGTERM)

    def logs(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        return self._files.lines(experiment_id, offsets)

    def remove(self, experiment_id: str) -> None:
        self._files.remove(experiment_id)

    def _start(
        self, worker: WorkerId, variables: dict[str, str], inherited: Sequence[int] = ()
    ) -> None:
        folder = self._files.code_folder(worker.experiment_id)
        environment = self._environment | variables | {code_folder.VARIABLE: str(folder or "")}
        self._files.begin_log(worker)
        command = self._files.keeper_command(worker, self._max_log_bytes)
        keeper = spawn(command, subprocess.DEVNULL, environment, stdin=subprocess.PIPE)
        assert keeper.stdin
        with keeper.stdin as output:
            command = [sys.executable, *worker.arguments()]
            child = spawn(command, output, environment, inherited=inherited)
        self._children[worker], self._groups[worker] = _Child(child, keeper), child.pid
        write_private(self._files.process_file(worker), str(ProcessRef.of(child.pid)))

    def _find(self, worker: WorkerId) -> ProcessRef | None:
        return ProcessRef.alive_in(self._files.process_file(worker))


def _replica_variables(record: Record, replicas: Sequence[WorkerId]) -> Iterator[dict[str, str]]:
    """The variables that give each replica its GPUs, and the addresses of the others."""
    each = record.spec.learner.most_gpus
    cluster = {"worker": _free_addresses(len(replicas))} if len(replicas) > 1 else None
    for worker in replicas:
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(record.gpus[worker.rank * each :][:each])}
        if cluster:
            task = {"type": "worker", "index": worker.rank}
            variables["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
            variables["NCCL_SOCKET_IFNAME"] = "lo"  # keeps NCCL off the network
        yield variables


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(leader, signal.SIGKILL)


def _describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed by SIGKILL, as happens when memory runs out"
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with code {code}"


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in held]
