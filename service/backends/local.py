"""Workers as detached processes on the controller's machine."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from replayforge.api_schema.parsing.problems import Fault
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol import forks
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.backends.fork_client import Fork, ForkServer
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
    worker: subprocess.Popen[bytes] | Fork
    log_keeper: subprocess.Popen[bytes]

    def has_ended(self) -> bool:
        if isinstance(self.worker, Fork):
            return self.worker.has_ended()
        return self.worker.poll() is not None


class _Pending(NamedTuple):
    """A worker that waits for its fork server to load."""

    fork: Fork
    log_keeper: subprocess.Popen[bytes]
    variables: dict[str, str]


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
            **settings.cache_variables,
        }
        self._max_log_bytes = settings.max_log_bytes
        # Two servers, so that only learners carry TensorFlow.
        self._fork_servers: dict[Role, ForkServer] = {}
        for roles in ([Role.LEARNER], [Role.PROBE, Role.ACTOR, Role.EVALUATOR]):
            server = ForkServer(roles, self._environment, settings.keep_warm_seconds)
            self._fork_servers |= dict.fromkeys(roles, server)
        self._pending: dict[WorkerId, _Pending] = {}
        self._children: dict[WorkerId, _Child] = {}
        self._groups: dict[WorkerId, int] = {}  # the process group of each worker seen alive
        self._told_to_stop: set[WorkerId] = set()

    def check(self, spec: ExperimentSpec) -> list[Fault]:
        return []

    def admit(self, record: Record, active: Sequence[Record]) -> Admission:
        return self._machine.admit(record.spec, active)

    def launch(self, record: Record, workers: Sequence[WorkerId]) -> None:
        # A learner's GPUs and its namespace must be set before TensorFlow loads.
        forks_learner = not record.gpus and record.replicas == 1
        replicas = [worker for worker in workers if worker.role == Role.LEARNER]
        if forks_learner and len(replicas) == 1:
            replicas = []
        for worker in workers:
            if worker not in replicas:
                self._fork(worker)
            if worker.role == Role.PROBE and forks_learner:
                self._fork_servers[Role.LEARNER].start()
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
                variables |= shared | self._variables(worker)
                self._spawn(worker, self._start_log(worker), variables, namespace)

    def observe_all(self, workers: Sequence[WorkerId]) -> dict[str, WorkerObservation]:
        return {worker.name: self.observe(worker) for worker in workers}

    def observe(self, worker: WorkerId) -> WorkerObservation:
        if self._is_pending(worker):
            return WorkerObservation(is_alive=True)
        child = self._children.get(worker)
        if child and not child.has_ended():
            return WorkerObservation(is_alive=True, pid=self._groups[worker])
        if process := self._find(worker):
            self._groups[worker] = process.pid
            return WorkerObservation(is_alive=True, pid=process.pid)
        self._told_to_stop.discard(worker)
        if group := self._groups.pop(worker, None):
            _kill_group(group)  # ends whatever the worker's environments started
            # A killed worker leaves its share of the node's weights, and its copy of the code.
            for root in (node_folder.default_root(), Path(tempfile.gettempdir())):
                node_folder.remove_unused(root)
        how, code = "ended", None
        if child:
            del self._children[worker]
            with suppress(subprocess.TimeoutExpired):
                child.log_keeper.wait(_LOG_FLUSH_SECONDS)
            code = child.worker.returncode
            how = how if code is None else _describe_exit(code)
        line = self._files.last_line(worker)
        return WorkerObservation(
            is_alive=False,
            exit_description=f"{how}; last output: {line}" if line else how,
            was_asked_to_stop=code == -signal.SIGTERM,  # signalled before it had a handler
        )

    def stop(self, worker: WorkerId, force: bool) -> None:
        if pending := self._pending.pop(worker, None):
            pending.fork.cancel()
            pending.log_keeper.kill()
            pending.log_keeper.communicate()
            self._children[worker] = _Child(pending.fork, pending.log_keeper)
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

    def close(self) -> None:
        """Ends the fork servers, but no worker that has started."""
        for worker in list(self._pending):
            self.stop(worker, force=True)
        for server in self._fork_servers.values():
            server.close()

    def _variables(self, worker: WorkerId) -> dict[str, str]:
        return {code_folder.VARIABLE: str(self._files.code_folder(worker.experiment_id) or "")}

    def _start_log(self, worker: WorkerId) -> subprocess.Popen[bytes]:
        self._files.begin_log(worker)
        command = self._files.keeper_command(worker, self._max_log_bytes)
        return spawn(command, subprocess.DEVNULL, self._environment, stdin=subprocess.PIPE)

    def _fork(self, worker: WorkerId) -> None:
        keeper, variables = self._start_log(worker), self._variables(worker)
        assert keeper.stdin
        request = forks.Request(worker.arguments(), variables)
        if fork := self._fork_servers[worker.role].fork(request, keeper.stdin):
            self._pending[worker] = _Pending(fork, keeper, variables)
            self._is_pending(worker)
        else:
            self._spawn(worker, keeper, variables)

    def _is_pending(self, worker: WorkerId) -> bool:
        """Starts a pending worker if its server has answered: as a new process if it refused."""
        if worker not in self._pending:
            return False
        if self._pending[worker].fork.is_pending():
            return True
        fork, keeper, variables = self._pending.pop(worker)
        if fork.process:
            assert keeper.stdin
            keeper.stdin.close()
            try:
                self._remember(worker, _Child(fork, keeper), fork.process)
            finally:
                fork.start()
        else:
            self._spawn(worker, keeper, variables)
        return False

    def _spawn(
        self,
        worker: WorkerId,
        keeper: subprocess.Popen[bytes],
        variables: dict[str, str],
        inherited: Sequence[int] = (),
    ) -> None:
        assert keeper.stdin
        with keeper.stdin as output:
            command = [sys.executable, *worker.arguments()]
            child = spawn(command, output, self._environment | variables, inherited=inherited)
        self._remember(worker, _Child(child, keeper), ProcessRef.of(child.pid))

    def _remember(self, worker: WorkerId, child: _Child, process: ProcessRef) -> None:
        self._children[worker], self._groups[worker] = child, process.pid
        write_private(self._files.process_file(worker), str(process))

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
