"""The chart, installed as an operator would, in a namespace that enforces `restricted`."""

import base64
import json

from harness import CHECKOUT
from harness.site import reach, until
from replayforge import Client

CHART = CHECKOUT / "helm"
NAME = "replayforge"  # its Services' variables would then clash with REPLAYFORGE_ settings
IMAGE = "localhost/replayforge:test"
OWN_IMAGE = "localhost/team/envs:1"  # with the tests' environments
VALUES = {
    "image": {"tag": "test"},
    "allowCode": True,
    "allowedImages": ["localhost/team/*"],
    "allowedModules": ["workers"],
    "maxRuns": 3,
    "startSeconds": 12,
    "settings": {
        "MAX_RESTARTS": 1,
        "STALL_SECONDS": 15,
        "SUSPEND_SECONDS": 20,
        "MAX_LOG_BYTES": 1000000,
    },
    "profiles": {
        "research": {
            "nodeSelector": {"pool": "research"},
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
            "labels": {"kueue.x-k8s.io/queue-name": "research"},
        },
        "elsewhere": {"nodeSelector": {"pool": "none"}},
    },
}


class Release:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace
        self.path = f"/api/v1/namespaces/{namespace}"
        self.client = None
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})

    def helm(self, verb, values, *flags):
        path = self.cluster.folder / "values.json"
        path.write_text(json.dumps(values))
        result = self.cluster.run(
            "helm", verb, NAME, CHART, "-n", self.namespace, "-f", path, *flags
        )
        assert "Warning" not in result.stderr
        return result.stdout

    def install(self):
        self.notes = self.helm("install", VALUES, "--wait", "--timeout=4m")
        self.client = Client("http://127.0.0.1:8000", self.secret("token", "token"))

    def uninstall(self):
        self.cluster.run("helm", "uninstall", NAME, "-n", self.namespace)
        self.client.close()
        self.client = None
        until(lambda: not self.names("pods,jobs,services"))

    def kubectl(self, *arguments, check=True):
        return self.cluster.run("kubectl", "-n", self.namespace, *arguments, check=check).stdout

    def secret(self, name, key):
        stored = self.cluster.get(f"{self.path}/secrets/{NAME}-{name}")["data"][key]
        return base64.b64decode(stored).decode()

    def names(self, kinds, *flags):
        return self.kubectl("get", kinds, "-o", "name", *flags).split()

    def objects(self, kinds, experiment_id):
        selector = f"replayforge.io/experiment={experiment_id}"
        return json.loads(self.kubectl("get", kinds, "-l", selector, "-o", "json"))["items"]

    def evict(self, pod):
        """Evicts a Pod through the API that `kubectl drain` uses."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        self.cluster.create(f"{self.path}/pods/{pod}/eviction", eviction)

    def ended(self, experiment_id):
        """Waits for a run to end, and checks that its Jobs, Pods and Services are removed.

        The timeout restarts whenever the run makes progress, since its length varies.
        """
        experiment = self.client.get(experiment_id)

        def is_over(seen):
            return seen["state"] in ("succeeded", "failed", "cancelled", "suspended")

        def is_further(now):
            has_moved = now["progress"]["env_steps"] > experiment["progress"]["env_steps"]
            return has_moved or is_over(now)

        while not is_over(experiment):
            experiment = reach(self.client, experiment_id, is_further)
        assert self.objects("jobs", experiment_id) == []
        until(lambda: not self.objects("pods,services", experiment_id))
        return experiment

    def reasons(self, experiment_id):
        return [event["reason"] for event in self.client.events(experiment_id)]
