"""The Kubernetes backend's pure parts, on states that only a real kubelet would bring about."""

import pytest
from pydantic import ValidationError

from harness.site import tiny_spec
from replayforge.api_schema.parsing.problems import InvalidInput
from replayforge.api_schema.sections import LearnerSpec
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes import manifests
from replayforge.service.backends.kubernetes.diagnosis import diagnose
from replayforge.service.backends.kubernetes.groups import Group
from replayforge.service.backends.kubernetes.pod_log import PodLog
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings

WORKER = WorkerId("abc", Role.LEARNER, 0, 1)
RUNNING = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
DISRUPTED = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}


def job(completions=1, suspend=False, ended_by=None):
    conditions = [{"type": "FailureTarget", "status": "True", "reason": ended_by}] * bool(ended_by)
    spec = {"completions": completions, "suspend": suspend}
    return {"metadata": {"uid": "job"}, "spec": spec, "status": {"conditions": conditions}}


def pod(phase, state=None, grace=None, sidecar=RUNNING, **status):
    deletion = (
        {} if grace is None else {"deletionTimestamp": "", "deletionGracePeriodSeconds": grace}
    )
    containers = [{"name": "sidecar", "state": sidecar}, {"name": "worker", "state": state or {}}]
    return {
        "metadata": {"name": "pod", "uid": "pod", **deletion},
        "spec": {"containers": [{"name": "worker", "resources": {"limits": {"memory": "1Gi"}}}]},
        "status": {"phase": phase, "containerStatuses": containers, **status},
    }


def waiting(reason):
    return pod("Pending", {"waiting": {"reason": reason}})


def exited(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason}}


@pytest.mark.parametrize(
    ("the_job", "pods", "is_alive", "notice"),
    [
        (job(), [pod("Running", RUNNING)], True, None),
        (job(), [], True, ("starting", "pod_starting")),
        (job(suspend=True), [], True, ("queued", "waiting_for_admission")),
        (job(), [waiting("ContainerCreating")], True, ("starting", "pod_starting")),
        (job(), [waiting("ErrImagePull")], True, ("starting", "image_pull_failed")),
        (job(), [waiting("InvalidImageName")], True, ("refused", "image_pull_failed")),
        (job(), [waiting("CreateContainerConfigError")], True, ("starting", "pod_refused")),
        # A replica that runs waits for one that does not.
        (
            job(2),
            [pod("Running", RUNNING), waiting("ErrImagePull")],
            True,
            ("starting", "image_pull_failed"),
        ),
        # An eviction that was called off.
        (job(), [pod("Running", RUNNING, conditions=[DISRUPTED])], True, None),
        # A node short of memory, and then a Pod past its own limit on disk.
        (
            job(),
            [pod("Failed", exited(137), reason="Evicted", conditions=[DISRUPTED])],
            False,
            ("preempted", "evicted"),
        ),
        (job(), [pod("Failed", exited(137), reason="Evicted")], False, ("killed", "evicted")),
        (job(ended_by="PodFailurePolicy"), [], False, ("preempted", "evicted")),
        # The kernel killed a child, and a sidecar keeps the Pod running.
        (job(), [pod("Running", exited(0, "OOMKilled"))], False, ("killed", "oom_killed")),
        # The node turned the Pod down.
        (job(), [pod("Failed", reason="OutOfcpu")], False, ("preempted", "evicted")),
        (
            job(),
            [pod("Failed", reason="UnexpectedAdmissionError")],
            False,
            ("preempted", "evicted"),
        ),
        (
            job(),
            [pod("Failed", reason="Evicted", message="Pod was rejected: The node had condition")],
            False,
            ("preempted", "evicted"),
        ),
        # Killed, and the kubelet has yet to say why; with a sidecar it never will.
        (job(), [pod("Running", exited(137), sidecar=exited(0))], True, None),
        (job(), [pod("Running", exited(137))], False, None),
        (None, [pod("Running", RUNNING, grace=60)], True, None),
        (None, [pod("Running", RUNNING, grace=0)], False, None),
        (None, [], False, None),
    ],
)
def test_what_a_job_and_its_pods_say(the_job, pods, is_alive, notice):
    observation = diagnose(WORKER, Group(WORKER, the_job, dict(enumerate(pods))), {})
    assert observation.is_alive == is_alive
    assert (observation.notice and (observation.notice.kind, observation.notice.reason)) == notice


def test_a_deleted_pod_is_not_to_blame_but_a_crash_is():
    for grace, was_asked in [(30, True), (None, False)]:
        observation = diagnose(
            WORKER, Group(WORKER, job(), {0: pod("Failed", exited(1), grace)}), {}
        )
        assert (observation.was_asked_to_stop, observation.exit_description) == (
            was_asked,
            "exited with code 1",
        )


def test_a_pod_that_hangs_in_creation_shows_its_warning():
    group = Group(WORKER, job(), {0: waiting("ContainerCreating")})
    assert "no such volume" in diagnose(WORKER, group, {"pod": "no such volume"}).notice.message


def test_a_log_that_is_read_again_adds_only_what_is_new(tmp_path):
    pieces = [
        "2026-10-25T02:59:59.000000001+02:00 one\n",
        "2026-10-25T02:59:59.000000002+02:00 a long line ",
        "in pieces\n",
        "2026-10-25T02:00:00.000000000+01:00 after the clocks went back\n",
        "unable to retrieve container logs",
    ]

    class Node:
        def log(self, *_):
            return iter(pieces[: self.count])

    files, node = WorkerFiles(tmp_path), Node()
    files.begin_log(WORKER)
    for node.count in (1, 3, 5, 5):  # each time by a new controller
        log = PodLog(node, "pod", WORKER, files, 2**20)
        log.finish()
        log.run()
    assert [line for _, line in files.lines("abc", {})][1:] == [
        "one",
        "a long line in pieces",
        "after the clocks went back",
    ]


@pytest.mark.parametrize(
    ("written", "size"),
    [("200Mi", 200 * 2**20), ("1.5 GiB", 3 * 2**29), ("4G", 4 * 10**9), (1e9, 10**9)],
)
def test_memory_is_written_as_for_kubernetes(written, size):
    assert LearnerSpec(memory=written).memory == size


@pytest.mark.parametrize("written", [4, "200m", "lots", True, "1e99Gi"])
def test_memory_that_cannot_be_meant_is_refused(written):
    with pytest.raises(ValidationError, match="4Gi"):
        LearnerSpec(memory=written)


def test_the_backend_needs_a_redis_and_artifacts_that_pods_can_reach(monkeypatch):
    monkeypatch.setenv("REPLAYFORGE_BACKEND", "kubernetes")
    monkeypatch.setenv("REPLAYFORGE_REDIS_URL", "redis://127.0.0.1:9")
    with pytest.raises(InvalidInput, match="needs REPLAYFORGE_ARTIFACTS_URL"):
        Settings.from_environment()


@pytest.mark.parametrize(
    ("role", "gpus", "has_gpus", "why_no_gpu", "asked", "visible"),
    [
        (Role.LEARNER, "auto", True, None, "1", "0"),
        (Role.LEARNER, "auto", False, None, None, ""),
        (Role.LEARNER, "auto", True, "It has no CUDA.", None, ""),
        (Role.LEARNER, 0, True, None, None, ""),
        (Role.LEARNER, 2, False, None, "2", None),
        (Role.ACTOR, "auto", True, None, None, ""),
    ],
)
def test_auto_asks_for_a_gpu_only_where_there_are_some(
    role, gpus, has_gpus, why_no_gpu, asked, visible
):
    spec = ExperimentSpec.model_validate(tiny_spec() | {"learner": {"gpus": gpus}})
    annotations = {manifests.GPUS_ANNOTATION: "true"} if has_gpus else {}
    template = {
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"name": "a", "namespace": "b", "uid": "c", "annotations": annotations},
        "template": {"spec": {"containers": [{"name": "worker", "image": "d"}]}},
    }
    record, workers = Record(spec=spec, why_no_gpu=why_no_gpu), [WORKER._replace(role=role)]
    made = manifests.job(record, workers, template, template, grace_seconds=1)
    [container] = made["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"].get("nvidia.com/gpu") == asked
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert variables.get("CUDA_VISIBLE_DEVICES") == visible
