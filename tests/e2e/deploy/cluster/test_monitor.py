"""The ServiceMonitor's token, as the Prometheus Operator would find and use it."""

import base64
import json

import httpx
import pytest

from harness.site import tiny_spec, until
from tests.e2e.deploy.cluster.release import NAME, VALUES

pytestmark = pytest.mark.exhaustive
DEFINITION = "servicemonitors.monitoring.coreos.com"


@pytest.fixture
def operator(cluster, release):
    """Installs the ServiceMonitor CRD, without the Prometheus Operator itself."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": DEFINITION}, "spec": spec}
    cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    cluster.run("kubectl", "wait", "--for=condition=Established", "crd", DEFINITION)
    yield
    release.helm("upgrade", VALUES, "--wait")
    cluster.run("kubectl", "delete", "crd", DEFINITION)


def test_an_upgrade_makes_a_token_for_metrics_alone_and_the_next_keeps_it(release, operator):
    def upgrade():
        release.helm("upgrade", VALUES | {"serviceMonitor": {"enabled": True}}, "--wait")
        monitor = json.loads(release.kubectl("get", "servicemonitor", NAME, "-o", "json"))
        source = monitor["spec"]["endpoints"][0]["authorization"]["credentials"]
        secret = release.cluster.get(f"{release.path}/secrets/{source['name']}")
        return base64.b64decode(secret["data"][source["key"]]).decode()

    token = upgrade()
    assert upgrade() == token
    release.client.submit(tiny_spec() | {"actors": {"profile": "elsewhere"}})
    url, headers = "http://127.0.0.1:8000", {"Authorization": f"Bearer {token}"}
    until(lambda: 'name="tiny"' in httpx.get(f"{url}/metrics", headers=headers).text)
    assert "tiny" not in httpx.get(f"{url}/metrics").raise_for_status().text
    assert httpx.get(f"{url}/v1/experiments", headers=headers).status_code == 401
