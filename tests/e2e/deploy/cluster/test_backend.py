"""The backend and the real Job controller. No node takes these Pods, so the tests end them."""

import secrets

import pytest

from harness.site import tiny_spec, until
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import Role
from replayforge.protocol.messages import WorkerId
from replayforge.service.backends.kubernetes.backend import KubernetesBackend
from replayforge.service.backends.kubernetes.cluster import Cluster, ClusterError
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings


class Run:
    def __init__(self, cluster, folder):
        self.cluster, self.namespace = cluster, f"backend-{secrets.token_hex(4)}"
        self.path = f"/api/v1/namespaces/{self.namespace}"
        cluster.create("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        until(lambda: cluster.get(f"{self.path}/serviceaccounts")["items"])
        pod = {
            "containers": [{"name": "worker", "image": "none"}],
            "nodeSelector": {"pool": "none"},
        }
        template = {"metadata": {"name": "replayforge-worker"}, "template": {"spec": pod}}
        cluster.create(f"{self.path}/podtemplates", template)
        self.settings = Settings(data_dir=folder, kubernetes_namespace=self.namespace)
        self.record = Record(spec=ExperimentSpec.model_validate(tiny_spec()))
        self.backend, self.actors = KubernetesBackend(self.settings), {}

    def launch(self, ranks, attempt):
        actors = {rank: WorkerId(self.record.id, Role.ACTOR, rank, attempt) for rank in ranks}
        self.actors |= actors
        self.backend.launch(self.record, list(actors.values()))

    def pods(self):
        """By rank, the Pod of each live actor, once all have one."""

        def placed():
            seen = self.backend.observe_all(list(self.actors.values()))
            pods = {int(name[6:]): x.pod for name, x in seen.items() if x.is_alive}
            return all(pods.values()) and [pods]

        return until(placed)[0]

    def fail(self, pod):
        self.cluster.patch(f"{self.path}/pods/{pod}/status", {"status": {"phase": "Failed"}})
        until(lambda: pod not in self.pods().values())

    def jobs(self):
        jobs = self.cluster.get(f"/apis/batch/v1/namespaces/{self.namespace}/jobs")["items"]
        return {job["metadata"]["name"].split("-", 2)[2]: job for job in jobs}


@pytest.fixture
def run(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    return Run(cluster, tmp_path)


def test_actors_share_a_job_that_goes_with_the_last_but_each_ends_alone(run):
    run.launch(range(3), attempt=1)
    run.launch([3], attempt=1)  # a Job of its own, as every actor had in earlier releases
    before = run.pods()
    run.fail(before[1])
    until(lambda: run.jobs()["actor-0-try1"]["status"].get("failedIndexes") == "1")
    run.launch([1], attempt=2)
    after = run.pods()
    assert [rank for rank in range(4) if after[rank] != before[rank]] == [1]
    assert len(run.cluster.get(f"{run.path}/pods")["items"]) == 5  # the Job replaced none

    run.backend = KubernetesBackend(run.settings)  # a new controller
    assert run.pods() == after
    run.backend.stop(run.actors[0], force=False)
    until(lambda: run.pods().keys() == {1, 2, 3})
    assert run.jobs().keys() == {"actor-0-try1", "actor-1-try2", "actor-3-try1"}
    run.fail(after[2])
    assert run.jobs().keys() == {"actor-1-try2", "actor-3-try1"}


def test_a_watch_from_a_version_that_is_too_old_says_so(run):
    run.cluster.compact()
    with pytest.raises(ClusterError) as refusal:
        list(Cluster(run.namespace).watch("events", "1", seconds=5))
    assert refusal.value.status == 410
