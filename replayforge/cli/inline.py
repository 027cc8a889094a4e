"""The backend of `run --inline`: the workers take turns in this process."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from replayforge.api_schema.parsing.problems import Fault
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.cli import local_code
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.lifecycle.records import Record
from replayforge.service.scheduler.admission import Admission
from replayforge.service.scheduler.machine import Machine
from replayforge.service.settings import Settings
from replayforge.system.code_folder import working_in
from replayforge.workers.runtime.inline import InlineWorker
from replayforge.workers.runtime.working_copy import stored_code

_TURN_ORDER = [Role.PROBE, Role.ACTOR, Role.LEARNER, Role.EVALUATOR]


class _Launched(NamedTuple):
    worker: InlineWorker
    log: logging.Handler
    code_folder: Path | None


class InlineBackend:
    is_local = True

    def __init__(self, settings: Settings, redis_url: str) -> None:
        self._urls = redis_url, settings.artifacts_location
        self._cache_variables = settings.cache_variables
        self._machine = Machine(settings.cores)
        self._files = WorkerFiles(settings.data_dir)
        self._working_copy = cache(
            lambda code: local_code.unpacked(stored_code(settings.artifacts_location, code))
        )
        self._launched: dict[WorkerId, _Launched] = {}
        self._told_to_stop: set[WorkerId] = set()
        self._logger = logging.getLogger("replayforge.workers")
        self._logger.setLevel(logging.INFO)
        self._logger.propagate = False  # TensorFlow makes the root logger print to the terminal

    def check(self, spec: ExperimentSpec) -> list[Fault]:
        return []

    def admit(self, record: Record, active: Sequence[Record]) -> Admission:
        """Admits the run at once, unless it must wait for GPUs. It always gets one replica."""
        learner = record.spec.learner.model_copy(update={"replicas": 1})
        return replace(self._machine.assign_gpus(learner, active), replicas=1)

    def launch(self, record: Record, workers: Sequence[WorkerId]) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(record.gpus)
        os.environ.pop("TF_CONFIG", None)
        os.environ.update(self._cache_variables)
        code = record.spec.code
        folder = self._working_copy(code) if code else self._files.code_folder(record.id)
        for worker in workers:
            log = logging.FileHandler(self._files.begin_log(worker), encoding="utf-8")
            log.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
            self._launched[worker] = _Launched(InlineWorker(worker, *self._urls), log, folder)

    def work(self, seconds: float) -> None:
        """Steps the workers in whole rounds, so that timing never changes the order of steps."""
        deadline = time.monotonic() + seconds
        order = sorted(
            self._launched, key=lambda worker: (_TURN_ORDER.index(worker.role), worker.rank)
        )
        while time.monotonic() < deadline:
            if not self._launched:
                time.sleep(seconds)
            for worker in order:
                if worker in self._launched and not self._step(self._launched[worker]):
                    self.stop(worker, force=True)

    def observe_all(self, workers: Sequence[WorkerId]) -> dict[str, WorkerObservation]:
        return {worker.name: self.observe(worker) for worker in workers}

    def observe(self, worker: WorkerId) -> WorkerObservation:
        if worker in self._launched:
            return WorkerObservation(is_alive=True, pid=os.getpid())
        return WorkerObservation(is_alive=False, exit_description="ended before its work was done")

    def stop(self, worker: WorkerId, force: bool) -> None:
        if worker not in self._launched:
            return
        if force:
            self._launched.pop(worker).log.close()
        elif worker not in self._told_to_stop:
            self._told_to_stop.add(worker)
            self._launched[worker].worker.interrupt()

    def logs(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        return self._files.lines(experiment_id, offsets)

    def remove(self, experiment_id: str) -> None:
        self._files.remove(experiment_id)

    def close(self) -> None:
        """It runs nothing but its workers."""

    def _step(self, launched: _Launched) -> bool:
        """Steps a worker once, and returns whether it is still running."""
        with self._logging_to(launched.log), working_in(launched.code_folder):
            try:
                return launched.worker.step() is None
            except SystemExit:  # an environment's sys.exit ends its worker, not the command
                self._logger.exception("the worker's code called sys.exit")
                return False

    @contextmanager
    def _logging_to(self, log: logging.Handler) -> Iterator[None]:
        self._logger.addHandler(log)
        try:
            yield
        finally:
            self._logger.removeHandler(log)
