"""The Kubernetes backend, which runs each worker as a Job and reports on it from its Pod."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from replayforge.api_schema.parsing.problems import Fault
from replayforge.api_schema.reasons import Reason
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.base import WorkerObservation
from replayforge.service.backends.kubernetes.cluster import Cluster
from replayforge.service.backends.kubernetes.diagnosis import Group, diagnose, has_output
from replayforge.service.backends.kubernetes.jobs import Jobs
from replayforge.service.backends.kubernetes.manifests import job_name, pod_index
from replayforge.service.backends.kubernetes.pod_log import PodLog
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.lifecycle.records import Notice, NoticeKind, Record
from replayforge.service.scheduler.admission import Admission, Verdict
from replayforge.service.settings import Settings

_EXITS_KEPT = 10_000


class KubernetesBackend:
    is_local = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cluster = Cluster(settings.kubernetes_namespace)
        self._jobs = Jobs(self._cluster, settings.kubernetes_template, settings.suspend_seconds)
        self._files = WorkerFiles(settings.data_dir)
        self._logs: dict[WorkerId, PodLog] = {}
        self._exits: dict[WorkerId, WorkerObservation] = {}  # of workers whose Pods are gone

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

    def observe(self, worker: WorkerId) -> WorkerObservation:
        if earlier_exit := self._exits.get(worker):
            return earlier_exit
        self._jobs.refresh()
        name = job_name(worker)
        if outage := self._jobs.outage:
            message = f"Waits for the Kubernetes API: {outage}. Workers that run go on."
            notice = Notice(
                kind=NoticeKind.UNKNOWN, reason=Reason.KUBERNETES_UNAVAILABLE, message=message
            )
            return WorkerObservation(is_alive=True, notice=notice)
        if pending := self._jobs.pending.get(name):
            return WorkerObservation(is_alive=True, notice=pending.notice)
        group = self._jobs.group(name)
        self._follow_log(worker, group)
        observation = diagnose(worker, group, self._jobs.warnings, has_run=worker in self._logs)
        if observation.is_alive or not self._clean_up(worker, group):
            return replace(observation, is_alive=True)
        if line := self._files.last_line(worker):
            observation = replace(
                observation, exit_description=f"{observation.exit_description}; last output: {line}"
            )
        self._exits[worker] = observation
        if len(self._exits) > _EXITS_KEPT:
            del self._exits[next(iter(self._exits))]
        return observation

    def stop(self, worker: WorkerId, force: bool) -> None:
        self._jobs.remove(job_name(worker), force)

    def logs(self, experiment_id: str, offsets: dict[str, int]) -> Iterator[tuple[str, str]]:
        return self._files.lines(experiment_id, offsets)

    def remove(self, experiment_id: str) -> None:
        self._files.remove(experiment_id)

    def _follow_log(self, worker: WorkerId, group: Group) -> None:
        pod = group.pods.get(pod_index(worker))
        if pod and has_output(pod) and worker not in self._logs:
            name, limit = pod["metadata"]["name"], self._settings.max_log_bytes
            self._logs[worker] = PodLog(self._cluster, name, worker, self._files, limit)
            self._logs[worker].start()

    def _clean_up(self, worker: WorkerId, group: Group) -> bool:
        """Saves an exited worker's log and deletes its Job. Until then it counts as alive."""
        if (log := self._logs.get(worker)) and not log.finish():
            return False
        count = group.job["spec"]["completions"] if group.job else 0
        siblings = {worker._replace(rank=i) for i in range(count) if i != pod_index(worker)}
        if siblings <= self._exits.keys() and not self._jobs.remove(job_name(worker)):
            return False
        self._logs.pop(worker, None)
        return True


def _not_offered(field: str, value: str, offered: Sequence[str]) -> Fault:
    choices = f"it offers {', '.join(offered)}" if offered else "it offers only its default"
    return Fault(field=field, message=f"this cluster does not offer {value}; {choices}")
