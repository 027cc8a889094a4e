"""The Kubernetes backend, which runs workers in Indexed Jobs and reports on each from its Pod."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from replayforge.api_schema.parsing.problems import Fault
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.backends.kubernetes.cluster import Cluster
from replayforge.service.backends.kubernetes.diagnosis import diagnose, is_starting
from replayforge.service.backends.kubernetes.jobs import Jobs
from replayforge.service.backends.kubernetes.log_copies import LogCopies
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.lifecycle.records import Notice, NoticeKind, Record
from replayforge.service.scheduler.admission import Admission, Verdict
from replayforge.service.settings import Settings

_EXITS_KEPT = 10_000


class KubernetesBackend:
    is_local = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        cluster = Cluster(settings.kubernetes_namespace)
        self._jobs = Jobs(cluster, settings.kubernetes_template, settings.suspend_seconds)
        self._files = WorkerFiles(settings.data_dir)
        self._logs = LogCopies(cluster, self._files, settings.max_log_bytes)
        self._exits: dict[WorkerId, WorkerObservation] = {}  # of workers that are cleaned up

    def check(self, spec: ExperimentSpec) -> list[Fault]:
        images, profiles = self._settings.kubernetes_images, self._settings.kubernetes_profiles
        faults = [
            _not_offered(f"{section}.profile", profile, profiles)
            for section in ("actors", "learner")
            if (profile := getattr(spec, section).profile) and profile not in profiles
        ]
        if spec.image and not any(fnmatchcase(spec.image, pattern) for pattern in images):
            faults.append(_not_offered("image", spec.image, images))
        return faults

    def admit(self, record: Record, active: Sequence[Record]) -> Admission:
        if faults := self.check(record.spec):  # the operator's settings changed while it was queued
            return Admission(
                Verdict.REFUSE, Reason.POD_REFUSED, f"{faults[0].field}: {faults[0].message}"
            )
        if len(active) >= (most := self._settings.kubernetes_max_runs):
            message = f"Waits for a turn; the cluster runs {most} experiment(s) at once."
            return Admission(Verdict.WAIT, Reason.WAITING_FOR_TURN, message)
        return Admission(Verdict.ADMIT)

    def launch(self, record: Record, workers: Sequence[WorkerId]) -> None:
        for worker in workers:
            self._files.begin_log(worker)
        self._jobs.request(record, workers)

    def observe_all(self, workers: Sequence[WorkerId]) -> dict[str, WorkerObservation]:
        """Also deletes what the run no longer needs. An exit shows only once that is done."""
        jobs, seen = self._jobs, {}
        jobs.refresh()
        if workers and not jobs.outage:
            watched = [worker for worker in workers if worker not in self._exits]
            needs_warnings = any(is_starting(worker, jobs.groups.of(worker)) for worker in watched)
            warnings = jobs.warnings() if needs_warnings else {}
            seen = {worker: self._observe(worker, warnings) for worker in watched}
            jobs.prune(workers[0].experiment_id, {x for x in watched if seen[x].is_alive})
        if jobs.outage:
            unseen = _unseen(jobs.outage)
            return {worker.name: self._exits.get(worker, unseen) for worker in workers}
        observations = {worker.name: seen.get(worker) or self._exits[worker] for worker in workers}
        self._exits |= {worker: last for worker, last in seen.items() if not last.is_alive}
        while len(self._exits) > _EXITS_KEPT:
            del self._exits[next(iter(self._exits))]
        return observations

    def stop(self, worker: WorkerId, force: bool) -> None:
        self._jobs.stop(worker, force)

    def logs(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        return self._files.lines(experiment_id, offsets)

    def remove(self, experiment_id: str) -> None:
        self._files.remove(experiment_id)

    def close(self) -> None:
        self._jobs.stop_watching()

    def _observe(self, worker: WorkerId, warnings: Mapping[str, str]) -> WorkerObservation:
        """A worker that has exited counts as alive until its log is saved."""
        group = self._jobs.groups.of(worker)
        self._logs.follow(worker, group)
        observation = diagnose(worker, group, warnings)
        if observation.is_alive:
            return observation
        if not self._logs.finish(worker, group):
            return replace(observation, is_alive=True)
        if line := self._files.last_line(worker):
            how = f"{observation.exit_description}; last output: {line}"
            return replace(observation, exit_description=how)
        return observation


def _unseen(outage: str) -> WorkerObservation:
    message = f"Waits for the Kubernetes API: {outage}. Workers that run go on."
    notice = Notice(kind=NoticeKind.UNKNOWN, reason=Reason.KUBERNETES_UNAVAILABLE, message=message)
    return WorkerObservation(is_alive=True, notice=notice)


def _not_offered(field: str, value: str, offered: Sequence[str]) -> Fault:
    choices = f"it offers {', '.join(offered)}" if offered else "it offers only its default"
    return Fault(field=field, message=f"this cluster does not offer {value}; {choices}")
